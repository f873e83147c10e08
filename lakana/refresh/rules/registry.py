"""Every rule, from the last clause that a query applies to the first. The first that fits wins."""

from lakana.refresh.planner import Rule
from lakana.refresh.rules.aggregate import aggregate
from lakana.refresh.rules.distinct import distinct
from lakana.refresh.rules.order_by import order_by
from lakana.refresh.rules.select import select
from lakana.refresh.rules.union import union
from lakana.refresh.rules.window import window

RULES: list[Rule] = [order_by, distinct, union, aggregate, window, select]
