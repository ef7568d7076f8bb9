import click

from volery.cli.launch import FAILED, with_gateway
from volery.cli.options import grant_options, json_option
from volery.cli.terminal import print_json, print_text
from volery.gateway.checkup import examine
from volery.gateway.gateway import Gateway
from volery.records.swarms import Grant


@click.command("doctor")
@grant_options
@json_option
@with_gateway
async def command(gateway: Gateway, grant: Grant, as_json: bool) -> int:
    """Check settings, models and confinement. Each hosted model gets one tiny request."""
    findings = [finding async for finding in examine(gateway, grant)]
    if as_json:
        print_json(findings)
    else:
        lines = (f"{'ok  ' if f.ok else 'FAIL'}  {f.subject}: {f.detail}" for f in findings)
        print_text("\n".join(lines))
    return 0 if all(finding.ok for finding in findings) else FAILED
