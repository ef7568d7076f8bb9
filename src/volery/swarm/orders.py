"""From what a caller asks to an order for a child, under one swarm's settings and accounts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from volery.accounts.directory import Account
from volery.records.base import Json
from volery.records.children import Session, Task
from volery.records.errors import Refused, UsageError
from volery.swarm import admission
from volery.swarm.admission import Order

if TYPE_CHECKING:
    from volery.swarm.swarm import Swarm


class Orders:
    def __init__(self, swarm: "Swarm") -> None:
        self._swarm = swarm

    def accounts_for(self, task: Task) -> Sequence[Account]:
        """Those that may pay for it. Raises Refused."""
        runners = self._swarm.services.runners
        is_unnamed = not (task.model or self._swarm.agent_of(task).model or runners.pool.accounts)
        try:
            accounts = runners.accounts_for(task)
        except UsageError as error:
            if is_unnamed and task.placement is None:
                raise self._swarm.pause(str(error), "--model PROVIDER/ID") from None
            raise Refused(str(error)) from None
        if is_unnamed:
            embedded = accounts[0].model
            self._swarm.log.notice(
                f"No model was named, so this uses the embedded {embedded}.", once=True
            )
        return accounts

    def model_for(self, task: Task) -> str:
        return self.accounts_for(task)[0].model

    def derive(self, asked: Task, requester: Session, *, by_operator: bool) -> Task:
        """Raises Refused for what the requester may not ask."""
        services = self._swarm.services
        task = admission.inherit(asked, requester, services.roster, by_operator=by_operator)
        if asked.model and not by_operator and not services.runners.is_set_up(self.model_for(task)):
            raise Refused(f"The operator did not set up the model {asked.model}.", forbidden=True)
        return task

    def make(
        self, task: Task, requester: Session, session: Session | None = None, history: Json = None
    ) -> Order:
        """Raises Refused."""
        admission.check_task(task, self._swarm.services.tools)
        fingerprint = admission.fingerprint(task, self._swarm.agent_of(task), history)
        return Order(task, self.model_for(task), fingerprint, requester, session)
