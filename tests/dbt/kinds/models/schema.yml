sources:
  - name: raw
    tables:
      - name: orders
        description: Orders as the shop exports them.
        config:
          loaded_at_field: updated_at
          freshness: {warn_after: {count: 12, period: hour}}
      - name: unused
        config: {meta: {external_location: "read_csv('nowhere/*.csv')"}}
models:
  - name: large
    config: {contract: {enforced: true}}
    columns:
      - name: id
        data_type: int
        constraints: [{type: primary_key}]
        data_tests: [{relationships: {arguments: {to: ref('doubled'), field: id}}}]
      - {name: amount, data_type: double, constraints: [{type: check, expression: amount > 0}]}
      - {name: made_in, data_type: text}
  - name: doubled
    columns:
      - {name: id, data_tests: [not_null]}
unit_tests:
  - name: small_orders_are_left_out
    model: large
    overrides: {vars: {least: 100}}
    given:
      - input: source('raw', 'orders')
        format: csv
        rows: |
          id,cents,status
          1,50,paid
          2,150,paid
    expect:
      rows: [{id: 2, amount: 1.5}]
