"""What each entry of the journal does to the state, and whom it writes to."""

from volery.plans import acts, letters
from volery.plans import journal as j
from volery.plans.journal import LEAD, VOLERY
from volery.plans.state import Escalation, Letter, Member, OpenAsk, Progress, Sort, Stage, State

MAX_TRIES = 3
MAX_BOUNCES = 10
_REPORTS_KEPT = 30


def apply(state: State, entry: j.AnyEntry) -> None:
    match entry:
        case j.Contracted():
            _contract(state, entry)
        case j.Acted():
            state.calls[entry.call] = None
            _act(state, entry)
        case j.Launched() | j.Woken() | j.Seated() | j.Succeeded() | j.Rested() | j.Left():
            _member(state, entry)
        case j.Dispatched() | j.Submitted() | j.Judged() | j.Bounced():
            _work(state, entry, state.tasks[entry.task])
        case j.Landing():
            state.tasks[entry.task].commit = entry.commit
        case j.Merged():
            _merged(state, entry.task, entry.commit)
        case j.Cleared():
            state.tasks[entry.task].is_cleared = True
        case j.Lapsed():
            _lapse(state, entry)
        case j.Answered():
            _answer(state, state.escalations[entry.escalation], entry.text)
        case j.Published():
            state.calls[entry.call] = entry.output
            state.published.append(entry)
        case j.Reminded():
            state.is_reminded = True
            _post(state, LEAD, Sort.WORK, letters.reminder(state.at(Stage.READY)))
        case j.Reserved():
            state.reserved_until = entry.until
        case j.Observed():
            state.asleep_until = max(state.asleep_until, entry.asleep_until)
        case j.Stalled():
            state.lost_leads = 0
        case j.Finished():
            state.is_finished = True
            state.members.clear()


def _contract(state: State, entry: j.Contracted) -> None:
    """An amendment leaves what has landed, and has what it changes judged again."""
    old, new = state.contract, entry.contract
    state.contract, state.tips = new, entry.bases | state.tips
    for task in old.tasks.keys() - new.tasks.keys():
        state.members.pop(task, None)
        _close_asks(state, task)
        for id, ask in [(id, ask) for id, ask in state.asks.items() if ask.to == task]:
            _reply(state, id, letters.unanswered(id, ask))
        for escalation in state.open_escalations:
            escalation.is_open = escalation.act.task != task
    state.tasks = {id: state.tasks.get(id) or Progress() for id in new.tasks}
    for id, progress in state.tasks.items():
        if progress.is_dispatched and not progress.commit and new.bar(id) != old.bar(id):
            progress.verdict, progress.tries = None, 0
            progress.stage = Stage.PARKED if progress.stage is Stage.PARKED else Stage.WORKING
            if id in state.members:
                state.members[id].is_briefed = False
    state.queue = [id for id in state.queue if id in state.at(Stage.MERGING)]
    state.landed = [id for id in state.landed if id in state.tasks]
    if state.lead:
        state.lead.is_briefed = False


def _member(
    state: State, entry: j.Launched | j.Woken | j.Seated | j.Succeeded | j.Rested | j.Left
) -> None:
    who = entry.who
    if isinstance(entry, j.Launched):
        state.members[who] = Member(entry.session, entry.outside)
        state.launches += 1
        _supersede(state, who)
        return
    member = state.members[who]
    match entry:
        case j.Woken():
            member.turn, member.attempt, member.is_briefed = entry.run_id, 1, True
            state.turns += 1
            state.mail.pop(who, None)
        case j.Seated():
            _seat(state, who, entry.account)
        case j.Succeeded():
            member.attempt = entry.attempt
            _seat(state, who, entry.account)
            _supersede(state, who)
            if who != LEAD:
                _post(state, LEAD, Sort.REPORT, f"{who}: handoff {entry.packet}")
        case j.Rested():
            member.turn, member.capacity = None, entry.capacity
            for escalation in state.open_escalations:  # a turn was paid for, so there is room again
                escalation.is_open = (escalation.by, escalation.act.kind) != (VOLERY, "C7")
        case j.Left():
            del state.members[who]
            _close_asks(state, who)
            if who == LEAD:
                state.lost_leads += 1
                state.reserved_until = 0
            elif state.tasks[who].stage is Stage.WORKING:
                _fail(state, who, entry.trouble)


def _seat(state: State, who: str, account: str) -> None:
    state.members[who].account = account
    if who == LEAD:
        state.lead_account, state.successor = account, None


def _supersede(state: State, who: str) -> None:
    """Whoever comes next is briefed from the state, so mail for the one before is dropped."""
    if who != LEAD:
        state.mail[who] = [letter for letter in state.mail[who] if letter.sort is not Sort.NOTE]
        return
    state.epoch += 1
    state.is_reminded = False
    state.mail.pop(LEAD, None)
    _close_asks(state, LEAD)
    for ask in state.asks.values():
        ask.lapses *= ask.to != LEAD
    for lane in state.at(Stage.WORKING, Stage.CHECKING, Stage.READY):
        _post(state, lane, Sort.REPORT, letters.new_lead(state.epoch))


def _work(
    state: State, entry: j.Dispatched | j.Submitted | j.Judged | j.Bounced, progress: Progress
) -> None:
    task = entry.task
    match entry:
        case j.Dispatched():
            progress.stage, progress.is_dispatched = Stage.WORKING, True
        case j.Submitted():
            progress.stage, progress.verdict = Stage.CHECKING, None
            progress.checks += 1
        case j.Judged(verdict=j.Verdict(failure=str(failure)) as verdict):
            progress.tries += MAX_TRIES * verdict.is_beyond_lane
            _fail(state, task, failure)
        case j.Judged(verdict=verdict):
            progress.stage, progress.verdict = Stage.READY, verdict
            progress.tries, progress.failure = 0, ""
            proven = (gate for gate, proof in verdict.gates.items() if proof is not j.Proof.GUARD)
            state.seen_to_fail.update(proven)
            if state.may_merge(task):
                _post(state, LEAD, Sort.WORK, letters.done(state, task))
        case j.Bounced():
            # Back at work with no mail, it is checked again, which brings its lane up to date.
            state.queue.remove(task)
            progress.stage, progress.verdict, progress.commit = Stage.WORKING, None, None
            progress.bounces += 1
            if progress.bounces >= MAX_BOUNCES:
                progress.tries = MAX_TRIES
                _fail(state, task, entry.failure)


def _fail(state: State, task: str, failure: str) -> None:
    progress = state.tasks[task]
    progress.failure = failure
    progress.tries += 1
    if progress.tries < MAX_TRIES:
        progress.stage = Stage.WORKING
        _post(state, task, Sort.WORK, letters.returned(failure, MAX_TRIES - progress.tries))
    else:
        progress.stage = Stage.STUCK
        _post(state, LEAD, Sort.WORK, letters.stuck(state, task))


def _merged(state: State, task: str, commit: str) -> None:
    state.tasks[task].stage = Stage.MERGED
    state.tips[state.repo_of(task)] = commit
    state.queue.remove(task)
    state.landed.append(task)
    _close_asks(state, task)
    if state.is_whole and state.contract.publishing:
        _post(state, LEAD, Sort.WORK, letters.all_landed(state))


def _act(state: State, entry: j.Acted) -> None:
    who = entry.who
    if who == LEAD and isinstance(entry.act, acts.Merge | acts.Rework | acts.Reply):
        state.lost_leads, state.is_reminded = 0, False
    match entry.act:
        case acts.Merge(task=task):
            state.tasks[task].stage = Stage.MERGING
            state.queue.append(task)
        case acts.Rework(task=task, guidance=guidance):
            state.tasks[task].reworks += 1
            _reopen(state, task, letters.from_agent(who, "sends the task back", guidance))
        case acts.Ask(to=to, text=text, assumption=assumption):
            state.asks_made += 1
            state.members[who].messages += 1
            id, blocks = f"A{state.asks_made}", not state.is_across(who, to)
            state.asks[id] = OpenAsk(who, to, text, entry.at, blocks)
            state.decisions += [f"{who} assumes: {assumption}"] * bool(assumption)
            _post(state, to, Sort.ASK, letters.ask(id, state.asks[id]))
        case acts.Reply(ask=id, text=text):
            _reply(state, id, letters.from_agent(who, f"replies to {id}", text))
        case acts.Notify(to=to, text=text):
            state.members[who].messages += 1
            _post(state, to, Sort.NOTE, letters.from_agent(who, "notifies you", text))
        case acts.Decide() as decision:
            state.decisions.append(letters.decision(who, decision))
        case acts.Escalate() as act:
            id = f"E{len(state.escalations) + 1}"
            state.escalations[id] = Escalation(id, who, act)
            if act.task:
                state.tasks[act.task].stage = Stage.PARKED
                _close_asks(state, act.task)
                _post(state, LEAD, Sort.REPORT, f"{act.task}: blocked {act.kind} {act.question!r}")
        case acts.Outline(text=text):
            state.tasks[who].outline = text
            _post(state, LEAD, Sort.REPORT, f"{who}: plan ready")
        case acts.Plant() as defect:
            state.tasks[who].defect = defect
        case acts.Successor(account=account):
            state.successor = account


def _lapse(state: State, entry: j.Lapsed) -> None:
    ask = state.asks[entry.ask]
    ask.lapses, ask.since = ask.lapses + 1, entry.at
    if ask.lapses == 1:
        _post(state, ask.to, Sort.ASK, letters.ask(entry.ask, ask))
    elif ask.to != LEAD:  # a lead that lets it lapse again is replaced, and the ask stays open
        _reply(state, entry.ask, letters.unanswered(entry.ask, ask))


def _answer(state: State, escalation: Escalation, text: str) -> None:
    escalation.is_open, escalation.answer = False, text
    task = escalation.act.task
    _post(state, LEAD, Sort.REPORT if task else Sort.WORK, letters.answer(escalation))
    if task:
        state.tasks[task].reworks = 0
        _reopen(state, task, letters.answer(escalation))


def _reopen(state: State, task: str, guidance: str) -> None:
    progress = state.tasks[task]
    progress.stage = Stage.WORKING if progress.is_dispatched else Stage.WAITING
    progress.verdict, progress.tries, progress.bounces = None, 0, 0
    progress.guidance.append(guidance)
    _post(state, task, Sort.WORK, "\n\n".join(filter(None, (progress.failure, guidance))))


def _reply(state: State, id: str, text: str) -> None:
    _post(state, state.asks.pop(id).asker, Sort.WORK, text)


def _close_asks(state: State, asker: str) -> None:
    state.asks = {id: ask for id, ask in state.asks.items() if ask.asker != asker}


def _post(state: State, to: str, sort: Sort, text: str) -> None:
    mail = state.mail[to]
    mail.append(Letter(sort, text))
    if len(reports := [letter for letter in mail if letter.sort is Sort.REPORT]) > _REPORTS_KEPT:
        mail.remove(reports[0])
