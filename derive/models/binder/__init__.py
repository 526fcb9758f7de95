"""The binder: from the text of a model to a `Model`.

`syntax` parses statements. `symbol_table` resolves each name (`scope`), gives it one role (`roles`)
and infers its axes (`shapes`). `factors` builds one factor for each distribution, `plates` places
it on its rows, and `domains` solves the constraints. `assembly` runs these passes in that order.
"""

from derive.models.binder.assembly import bind_model, read_with_row_values
from derive.models.binder.functions import bind_function

__all__ = ["bind_function", "bind_model", "read_with_row_values"]
