"""The generated source of a run, for reading."""

from gpu_anneal.backends import render
from gpu_anneal.methods.settings import Method
from gpu_anneal.problem.problem import Problem

from .hardware import choose_layout
from .options import Options
from .plan import make_request
from .steppers import fused_program, state_variables


def kernel_source(problem: Problem, method: Method, options: Options, cuda: bool) -> str:
    request = make_request(problem, method, options)
    traced = request.traced
    assert traced is not None
    rule = method.rule(request.task(cuda, True, options.maxfun), options.chains)
    layout = choose_layout(rule, traced.roots, cuda)
    state = list(state_variables(rule).values())
    return "\n".join(
        f"// ---- Kernel: {type(stage).__name__} ----\n"
        + render(fused_program(rule, stage, traced, seed=0), state, layout).text
        for stage in rule.stages
    )
