description: Orders, as the stores send them in CSV and Excel files.
load: {from: landing/orders, date_format: "%d/%m/%Y"}
checks: {one_per_id: {unique: [id]}}
