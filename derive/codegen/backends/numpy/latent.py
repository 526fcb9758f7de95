"""The functions of an EM estimator: its derived steps, and `estimate`, which iterates them."""

from collections.abc import Collection, Iterable

from sympy import Expr

from derive.codegen.backends.numpy.function import get_weights_keyword, write_function
from derive.codegen.lowering.latent import EmPrograms, lower_em
from derive.codegen.program import Program
from derive.codegen.source.layout import format_dict, format_source, indent_lines, quote
from derive.derivation import Derivation, FixedPointStage
from derive.ir.variables import get_name

_OWN_WORDS = {"compute_log_densities", "run_m_step", "bind_steps", "inputs", "found", "warm_starts"}


def write_em(
    derivation: Derivation, stage: FixedPointStage, reserved: Collection[str]
) -> tuple[Program, str]:
    """Return the program that describes `estimate`, and the source of all the functions."""
    programs = lower_em(derivation, stage, {*reserved, *_OWN_WORDS})
    program, name = programs.inputs, stage.responsibility.base
    meaning = "given each state" if stage.chain else "jointly with each class"
    keywords = (group.keyword for group in program.label_groups)
    inputs = {key: program.names[key] for key in (*map(get_name, program.inputs), *keywords)}
    problem = f"bind_steps({format_dict(inputs)}, {get_weights_keyword(program)})"
    iteration = [
        f"found = run_em({problem}, estimates)",
        *(f"{program.names[p]} = found[{quote(key)}]" for key, p in program.results.items()),
    ]
    functions = (
        write_function(
            programs.log_densities,
            finite=False,
            name="compute_log_densities",
            summary=f"For the E step: the log density of each row {meaning}.",
        ),
        write_function(
            programs.m_step,
            name="run_m_step",
            summary=f"The M step: the maximum of Q, given the responsibilities `{name}`.",
        ),
        _write_binding(programs, stage),
        write_function(program, iteration=iteration),
    )
    return program, "\n\n\n".join(function.strip("\n") for function in functions)


def _write_binding(programs: EmPrograms, stage: FixedPointStage) -> str:
    program, model = programs.inputs, stage.update.model
    statistics = (stage.chain.first, stage.chain.counts) if stage.chain else ()
    keywords = [get_weights_keyword(program), *map(get_name, (stage.responsibility, *statistics))]
    domains = {get_name(parameter): model.get_domain(parameter) for parameter in stage.parameters}
    bounds = {
        name: f"({_format_bound(each.low, '-np.inf')}, {_format_bound(each.high, 'np.inf')})"
        for name, each in domains.items()
        if each.low_closed or each.high_closed
    }
    options = [
        f"keywords=[{', '.join(map(quote, keywords))}]",
        f"closed_bounds={format_dict(bounds)}",
        f"is_continuous={not all(factor.support.discrete for factor in model.likelihood)}",
        f"is_closed_form={programs.m_step.closed}",
        f"lag={program.samples[0].lag}",
    ]
    size = stage.responsibility.axes[1].size
    class_count = f"inputs[{quote(size.name)}]" if size.is_Symbol else str(size)
    constants = (*map(get_name, program.constants), *(g.keyword for g in program.label_groups))
    data = _format_selection(array.base for array in program.data)
    body = [
        '"""The two steps, applied to the data and constants in `inputs`."""',
        f"steps = EmSteps(compute_log_densities, run_m_step, {', '.join(options)})",
        f"return EmProblem(steps, {data}, {_format_selection(constants)}, {class_count}, weights)",
    ]
    signature = "def bind_steps(inputs: dict[str, Any], weights: Array = None) -> EmProblem:"
    return format_source([signature, *indent_lines(body)])


def _format_selection(names: Iterable[str]) -> str:
    return format_dict({name: f"inputs[{quote(name)}]" for name in names})


def _format_bound(bound: Expr, default: str) -> str:
    return repr(float(bound)) if bound.is_number and bound.is_finite else default
