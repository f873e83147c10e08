name: kinds
profile: kinds
target-path: out
flags: {send_anonymous_usage_stats: false}
vars: {least: 10, wanted: paid}
models:
  kinds: {+materialized: table}
seeds:
  kinds: {+column_types: {digits: smallint}}
