"""Which of DuckDB's functions a user's SQL may call, and which give another answer each time."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


GENERATORS = _names("""
    range generate_series unnest json_each json_tree repeat repeat_row
    pg_timezone_names icu_calendar_names
""")
"""Table functions whose rows come from their arguments alone."""

FILE_READERS = _names("""
    read_parquet parquet_scan read_csv read_csv_auto read_json read_json_auto read_ndjson
    read_ndjson_auto read_json_objects read_json_objects_auto read_ndjson_objects
""")

FILE_OPTIONS = _names("""
    all_varchar allow_empty allow_quoted_nulls array auto_detect auto_type_candidates
    binary_as_string buffer_size can_have_nan case_insensitive_keys column_names column_types
    columns comment compression convert_strings_to_integers date_format dateformat
    decimal_separator delim delimiter dtypes encoding escape field_appearance_threshold
    file_row_number filename files_to_sniff force_not_null format geojson header hive_partitioning
    hive_types hive_types_autocast ignore_errors int96_as map_inference_threshold max_line_size
    maximum_depth maximum_line_size maximum_object_size maximum_sample_files names new_line
    normalize_names null null_padding nullstr parallel quote records sample_size schema sep
    separator skip strict_mode thousands timestamp_format timestampformat types union_by_name
    utf8_validation
""")
"""The options that neither write nor name another file."""

CLOCK_WORDS = _names("current_date current_time current_timestamp localtime localtimestamp")
"""Called without brackets, so that they parse as columns."""

VOLATILE = CLOCK_WORDS | _names("""
    now today ago get_current_time get_current_timestamp transaction_timestamp current_localtime
    current_localtimestamp random uuid uuidv4 uuidv7 gen_random_uuid reservoir_quantile
""")

AGGREGATES = _names("""
    any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null
    arg_max_nulls_last arg_min arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and
    bit_or bit_xor bitstring_agg bool_and bool_or combine_aggr corr count count_if count_star
    countif covar_pop covar_samp decimal_average entropy favg first fsum geomean geometric_mean
    group_concat histogram histogram_exact json_group_array json_group_object json_group_structure
    kahan_sum kurtosis kurtosis_pop last list listagg lttb mad max max_by mean median min min_by
    mode product quantile quantile_cont quantile_disc regr_avgx regr_avgy regr_count regr_intercept
    regr_r2 regr_slope regr_sxx regr_sxy regr_syy reservoir_quantile sem skewness stddev stddev_pop
    stddev_samp string_agg sum sum_no_overflow sumkahan var_pop var_samp variance
    variant_group_array variant_group_object wavg weighted_avg
""")
"""With the macros that stand for one."""

UNNESTING = _names("unnest unlist generate_subscripts regexp_split_to_table")

OF_POLICIES = _names("current_user has_group")
"""Defined only where a policy is applied. Elsewhere DuckDB would take its own name for the user."""

TAKE_LAMBDAS = _names("""
    apply filter reduce invoke list_apply list_filter list_reduce list_transform
    array_apply array_filter array_reduce array_transform
""")

_FORBIDDEN = _names("""
    current_setting getenv getvariable current_query current_query_id current_connection_id
    current_transaction_id txid_current current_database current_catalog current_schema
    current_schemas in_search_path json_serialize_plan json_serialize_sql json_deserialize_sql
    write_log parse_duckdb_log_message nextval currval setval setseed sleep_ms stats vector_type
    index_key get_block_size format_type finalize combine
""")
_FORBIDDEN_PREFIXES = ("pg_", "duckdb_", "pragma_", "__internal")
_HARMLESS = _names("pg_typeof pg_size_pretty")


def is_forbidden(name: str) -> bool:
    """Whether a scalar function shows the engine's settings, catalog or files, or changes them."""
    return name in _FORBIDDEN or (name.startswith(_FORBIDDEN_PREFIXES) and name not in _HARMLESS)
