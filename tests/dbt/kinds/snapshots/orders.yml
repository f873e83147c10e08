snapshots:
  - name: order_versions
    relation: source('raw', 'orders')
    config: {unique_key: id, strategy: timestamp, updated_at: updated_at}
  - name: order_states
    relation: source('raw', 'orders')
    config: {unique_key: id, strategy: check, check_cols: all, hard_deletes: invalidate}
