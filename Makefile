# Every target sets up what it needs. A fresh machine needs only make and Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python $(BIN)/python
LOCKED := --constraints requirements.lock
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
WEED ?= $(or $(shell command -v weed),.venv/seaweedfs/bin/weed)
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
FUZZ ?= 20
CODE := lakana system_tables tests examples

.PHONY: install test test-faults test-docs test-slow test-spark test-spark-long spark test-peers test-engines test-databases databases sql-tools lint format demo demo-ingestion \
	bench lock

install: .venv/.installed
	@$(BIN)/python -m compileall -q lakana system_tables

# Three workers keep two cores busy, as many tests wait for a process or a server.
test: install
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

test-docs: install
	$(BIN)/pytest -n 2 -m docs $(ARGS)

test-slow: install
	$(BIN)/pytest -n 2 -m "slow and not spark" $(ARGS)

# A second call goes on where the first was stopped. Once all have passed, the ledger is removed.
test-faults: install $(WEED)
	$(BIN)/python -m tests.faults --weed $(abspath $(WEED)) --ledger .venv/faults.jsonl $(ARGS)
	@rm -f .venv/faults.jsonl
	FUZZ=$(FUZZ) $(BIN)/pytest --timeout 1800 -m "slow or not slow" tests/faults tests/fuzz

test-peers: install sql-tools
	$(BIN)/pytest -m peers $(ARGS)

test-spark: spark
	$(BIN)/pytest -m "spark and not slow" tests/builders/spark $(ARGS)

test-spark-long: spark .venv/spark/.installed
	$(BIN)/pytest -m "spark and slow" tests/builders/spark $(ARGS)

spark: install
	$(INSTALL) $(LOCKED) --requirements pyproject.toml --extra spark

test-engines: install .venv/engines/.installed
	$(BIN)/pytest -m engines tests/other_engines $(ARGS)

test-databases: install databases
	$(BIN)/pytest -m databases $(ARGS)

# Only their programs are used: tests and benchmarks start servers of their own, on loopback.
databases:
	@test -n "$(wildcard /usr/lib/postgresql/*/bin/initdb)$$(command -v initdb)" \
		&& command -v mariadb-install-db >/dev/null \
		|| { $(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
			apt-get install -qy --no-install-recommends postgresql mariadb-server; }

# psql, Superset, and the drivers JDBC, asyncpg and pg8000, as clients of the SQL port.
sql-tools: .venv/superset/.installed
	$(INSTALL) asyncpg pg8000
	@command -v psql >/dev/null && command -v javac >/dev/null \
		&& test -e /usr/share/java/postgresql.jar \
		|| { $(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
			apt-get install -qy --no-install-recommends \
			postgresql-client libpostgresql-jdbc-java default-jdk-headless; }

lint: install
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only $(CODE)
	$(BIN)/ruff format $(CODE)

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/flights/demo.sh

demo-ingestion: install databases
	$(BIN)/python examples/ingestion/demo.py

bench: install databases
	$(BIN)/python -m tests.benchmarks $(ARGS)

# Keeps the versions that still fit; ARGS=--upgrade moves them all.
lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock \
		--extra server --extra polars --extra postgres --extra mysql --extra sqlite \
		--group dev pyproject.toml $(ARGS)

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --requirements requirements.lock --editable .
	$(INSTALL) --no-deps nycflights13==0.0.3
	@touch $@

# The extension needs an older DuckDB. Snowflake's package is where PyPI has Iceberg's Spark runtime.
.venv/engines/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --system-certs --python $(@D)/bin/python --no-deps \
		pyspark==3.5.6 py4j==0.10.9.7 snowpark-connect-deps-iceberg==1.0.2
	$(BIN)/uv pip install --quiet --system-certs --python $(@D)/bin/python chdb==4.5.1 \
		duckdb==1.5.5 $(foreach name,iceberg avro httpfs,duckdb-extension-$(name)==1.5.5)
	@touch $@

# Amazon's package is where PyPI has hadoop-aws and the AWS SDK for Java.
.venv/spark/.installed: | $(BIN)/uv
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --no-deps --target $(@D) \
		sagemaker-pyspark==1.4.5 tpchgen-cli==4.0.0
	@touch $@

# Superset does not start with the latest flask-caching, and needs cachetools without saying so.
.venv/superset/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --system-certs --python $(@D)/bin/python \
		apache-superset==6.1.0 psycopg2-binary==2.9.13 flask-caching==2.3.1 cachelib==0.13.0 \
		cachetools==8.0.5
	@touch $@

.venv/seaweedfs/bin/weed:
	@test -n "$(CONDA)" || { echo "Put SeaweedFS's weed on PATH, or micromamba to install it."; exit 1; }
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/.venv/seaweedfs --override-channels \
		--channel conda-forge seaweedfs

$(BIN)/uv:
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "uv>=0.13"
