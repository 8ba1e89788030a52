"""Sets a run up, or takes it from its file, and sees that it is saved however it ends."""

from __future__ import annotations

import time
from contextlib import closing, nullcontext
from pathlib import Path

from gpu_anneal.methods.settings import Method
from gpu_anneal.problem.problem import Problem
from gpu_anneal.results.output import claim_output
from gpu_anneal.results.parts import remove_parts
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status
from gpu_anneal.tracing import Untraceable

from .campaign import Campaign
from .identity import black_box_differences
from .interrupts import Gate
from .ledger import Ledger
from .options import Options
from .plan import Plan, Request, make_plan, make_request
from .workers import Workers, hire


def run(problem: Problem, method: Method, options: Options) -> Result:
    claim = (
        nullcontext()
        if options.out is None
        else claim_output(options.out, overwrite=options.overwrite, resume=options.resume)
    )
    with claim as path, closing(hire(options)) as workers:
        began = time.perf_counter()
        request = make_request(problem, method, options)
        try:
            if path is not None and options.resume and path.exists():
                return _resume(request, workers, path, began)
            return _carry_out(make_plan(request, workers), Ledger(), path, began)
        except Untraceable as refusal:
            plan = make_plan(request.as_black_box(refusal), workers)
            return _carry_out(plan, Ledger(), path, time.perf_counter())


def _resume(request: Request, workers: Workers, path: Path, began: float) -> Result:
    from .checkpoints import Earlier

    earlier = Earlier.read(path)
    plan = make_plan(earlier.matched(request), workers, earlier.choices)
    if plan.request.traced is None:
        earlier.refuse_if(black_box_differences(plan, earlier.result))
    if earlier.is_over:
        remove_parts(path)
        return earlier.result
    return _carry_out(plan, earlier.ledger, path, began)


def _carry_out(plan: Plan, ledger: Ledger, path: Path | None, began: float) -> Result:
    plan.compile()
    here = plan.job.backend.selected() if plan.workers.is_local else nullcontext()
    with here, Gate().installed() as gate:
        campaign = Campaign(plan, ledger, path, gate, compile_seconds=time.perf_counter() - began)
        result = None
        try:
            result = campaign.conclude(campaign.run())
            gate.let_through()
        except (KeyboardInterrupt, SystemExit) as interrupt:
            vars(interrupt)["result"] = result or campaign.conclude(Status.INTERRUPTED)
            raise
        finally:
            campaign.abandon()
        return result
