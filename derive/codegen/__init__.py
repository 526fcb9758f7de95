"""From a derivation to source code.

`lowering` makes a `program`, which `backends` print with the tools in `source`. `losses` does the
same for a loss.
"""
