repo: shop
sources: [landing]

jobs:
  pull:
    select: [raw.customers, raw.payments]
    schedule: {cron: "*/15 * * * *"}
  orders:
    select: raw.orders
    when: {changed: [raw.orders]}
  report:
    select: "mart.*"
    when: {changed: [raw.customers, raw.orders, raw.payments]}
