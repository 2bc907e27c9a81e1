"""`demo`: a whole workflow on a sample repository, with scripted agents."""

from typing import Annotated

import typer

from clawline import options
from clawline.options import Json, ProjectRoot
from clawline.terminal import EXIT_FAILED, show, tell, tell_after_ctrl_c

app = typer.Typer()


@app.command()
def demo(
    flow: options.FlowName = "standard",
    test_command: options.TestCommand = None,
    base: options.Base = "HEAD",
    branch: options.Branch = None,
    budget: options.Budget = None,
    checkpoints: options.Checkpoints = None,
    wait: Annotated[bool, typer.Option("--wait", help="The demo always waits.")] = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Run a workflow on a sample repository. The agents are scripted; all else is real."""
    from clawline import stack
    from clawline.demo.story import tell_story
    from clawline.markdown import render
    from clawline.status_view import exit_code, show_status
    from clawline_shared.contracts.report import Report
    from clawline_shared.settings import load_settings

    ended: list[Report] = []

    def on_end(report: Report) -> None:
        ended.append(report)
        if report.status.branch:
            (tell if as_json else show)(f"\n{render(report)}")
        # The sample has no remote, and its scripted agents know only one story.
        show_status(report.status, as_json=as_json, leave_out=("Revise", "Merge", "Open PR"))

    story = tell_story(
        load_settings(),
        on_end,
        flow=flow,
        test_command=test_command,
        base=base,
        branch=branch,
        budget=budget,
        checkpoints=options.checkpoints_of(flow, checkpoints),
    )
    stack.run_until_signalled(story)
    if not ended:
        tell_after_ctrl_c("The demo was stopped, and nothing goes on. Run it again to start anew.")
        raise typer.Exit(EXIT_FAILED)
    raise typer.Exit(exit_code(ended[0].status))
