"""The verbs that measure Pinpack: `eval` with its own verbs, and `bench`."""

import signal
import sys
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from pinpack.backends.postgres import SCHEMES
from pinpack.cli.app import (
    EXIT_FOUND_FAULTS,
    AsOption,
    GroupsOption,
    JsonOption,
    RerankerOption,
    SpaceOption,
    app,
    names,
    require_caller,
)
from pinpack.cli.output import progress_bar, say, say_json, say_result, warn
from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.errors import InvalidInput
from pinpack.evals.coordination.plan import Fault, Plan

_OPERATIONS_PER_KILL = 100
_OPERATIONS_PER_ATTACK = 200
_OPERATIONS_PER_SUSPENSION = 500
_OPERATIONS_PER_CUT = 2000
_USUAL_BUDGET = 2000
_HISTORY_QUESTIONS = 50  # The default of `history_sets`, whose module is imported only when a verb needs it.
_TUNING_MEASURES = ("recall", "answered", "lines", "definition", "focus", "empty")
_EXIT_BY_SIGNAL = 128  # A shell adds the signal's number to this.

CacheOption = Annotated[
    Path | None,
    Option("--cache", envvar="PINPACK_EVAL_CACHE", metavar="DIR", help="Where stores and vectors are kept."),
]
OwnStoreOption = Annotated[
    str, Option("--store", envvar="PINPACK_STORE", metavar="DIR", help="The store that your own questions are about.")
]
OutOption = Annotated[Path | None, Option(metavar="DIR", help="Write JSON, tables, TREC files and a plot here.")]
EmbedderOption = Annotated[str | None, Option(metavar="NAME", help="The embedding model.")]
QuestionsOption = Annotated[
    int, Option("--questions", metavar="N", help="How many of a repository's commits to ask about.")
]


class _RunByDefault(TyperGroup):
    """Reads `pinpack eval PATH` as `pinpack eval run PATH`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["run", *args]
        return super().parse_args(ctx, args)


eval_app = typer.Typer(cls=_RunByDefault, no_args_is_help=True, rich_markup_mode=None)
app.add_typer(
    eval_app, name="eval", help="Measure how much evidence packs hold.\n\n`pinpack eval PATH...` is short for `run`."
)


@eval_app.command()
def run(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="BEIR folders, LoCoMo or LongMemEval JSON, or your own questions.")
    ],
    budgets: Annotated[
        list[str] | None, Option("--budget", metavar="N,...", help="Budgets in tokens. By default 1000,2000,4000.")
    ] = None,
    systems: Annotated[
        list[str] | None,
        Option("--system", metavar="NAME,...", help="Of pinpack, recent, bm25, dense and hybrid. By default all."),
    ] = None,
    out: OutOption = None,
    by_kind: Annotated[bool, Option("--by-kind", help="Print every figure by question kind too.")] = False,
    off_topic: Annotated[
        Path | None, Option(metavar="PATH", help="Also ask this set's queries, and measure how empty the packs stay.")
    ] = None,
    sample: Annotated[int | None, Option(min=1, metavar="N", help="Ask only N questions of each set.")] = None,
    model: EmbedderOption = None,
    reranker: RerankerOption = None,
    cache: CacheOption = None,
    store: OwnStoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    caller: AsOption = None,
    groups: GroupsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask labelled questions of Pinpack and of four baselines."""
    from pinpack.evals.disk_cache import default_cache
    from pinpack.evals.loading import load_sets
    from pinpack.evals.report.outputs import prepare, write_outputs
    from pinpack.evals.report.tables import results_text
    from pinpack.evals.run import BUDGETS, SYSTEMS, evaluate
    from pinpack.evals.stores import Setup

    require_caller(caller, groups)
    sizes = _budgets(budgets) or BUDGETS
    sets = load_sets(*paths)
    if sample:
        sets = [question_set.sample(sample) for question_set in sets]
    corpora = chain.from_iterable(question_set.corpora for question_set in sets)
    if caller is not None and all(corpus.records is not None for corpus in corpora):
        raise InvalidInput("--as is for your own questions about your own store. Leave it out for a data set.")
    off_topic_queries = []
    if off_topic:
        for question_set in load_sets(off_topic):
            off_topic_queries += [question.text for question in question_set.questions]
    if out:
        prepare(out)
    setup = Setup(
        cache=cache or default_cache(),
        model=model or None,
        reranker=reranker or None,
        store=store,
        space=space,
        caller=caller,
        groups=tuple(names(groups) or ()),
        progress=progress_bar,
    )
    results = evaluate(sets, setup, systems=names(systems) or SYSTEMS, budgets=sizes, off_topic=off_topic_queries)
    if out:
        write_outputs(results, out)
    say_result(results, results_text(results, by_kind=by_kind), as_json=as_json)


@eval_app.command()
def history(
    repositories: Annotated[list[Path], Argument(metavar="REPO...", help="Git repositories. They are only read.")],
    questions: QuestionsOption = _HISTORY_QUESTIONS,
    budgets: Annotated[
        list[str] | None, Option("--budget", metavar="N,...", help="Budgets in tokens. By default 2000.")
    ] = None,
    systems: Annotated[
        list[str] | None, Option("--system", metavar="NAME,...", help="As for `run`. By default only pinpack.")
    ] = None,
    out: OutOption = None,
    model: EmbedderOption = None,
    reranker: RerankerOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label a repository from its own log, and ask it.

    A commit's message asks for the definitions that it changed, in a store of the files and commits before it.
    """
    from pinpack.evals.disk_cache import default_cache
    from pinpack.evals.history.questions import history_sets
    from pinpack.evals.report.outputs import prepare, write_outputs
    from pinpack.evals.report.tables import results_text
    from pinpack.evals.run import evaluate
    from pinpack.evals.stores import Setup
    from pinpack.evals.systems import PINPACK

    sizes = _budgets(budgets) or [_USUAL_BUDGET]
    sets = history_sets(*repositories, questions=questions)
    if out:
        prepare(out)
    setup = Setup(cache=cache or default_cache(), model=model or None, reranker=reranker or None, progress=progress_bar)
    results = evaluate(sets, setup, systems=names(systems) or [PINPACK], budgets=sizes)
    if out:
        write_outputs(results, out)
    say_result(results, results_text(results), as_json=as_json)


def _counts(values: list[str] | None, meaning: str, unit: str, example: str) -> list[int]:
    """The positive numbers of an option that may be repeated, or hold several with commas."""
    counts = []
    for text in names(values) or ():
        if not text.isdecimal() or text.startswith("0"):
            raise InvalidInput(f"{text!r} is not a {meaning}. Give numbers of {unit} like this: {example}.")
        counts.append(int(text))
    return counts


def _budgets(values: list[str] | None) -> list[int]:
    return _counts(values, "budget", "tokens", "--budget 1000,2000")


@eval_app.command()
def compare(
    old: Annotated[Path, Argument(help="The JSON of the earlier run, or its --out folder.")],
    new: Annotated[Path, Argument(help="The same of the later run.")],
    max_drop: Annotated[float, Option(metavar="SHARE", help="Exit with 3 if a mean falls by more.")] = 0.01,
    measures: Annotated[
        list[str] | None, Option("--measure", metavar="NAME,...", help="Only these, such as recall_in_2000,mrr.")
    ] = None,
    system: Annotated[str, Option(metavar="NAME", help="The system to compare.")] = "pinpack",
    show: Annotated[int, Option(min=0, metavar="N", help="How many worse questions to list for each set.")] = 20,
    as_json: JsonOption = False,
) -> None:
    """Compare two runs, and list the questions that got worse."""
    from pinpack.evals.report.compare import compare
    from pinpack.evals.report.results import read_results
    from pinpack.evals.report.tables import comparison_text

    runs = read_results(old), read_results(new)
    comparison = compare(*runs, system=system, measures=names(measures) or (), max_drop=max_drop)
    say_result(comparison, comparison_text(comparison, show), as_json=as_json)
    for failure in comparison.failures:
        warn(f"pinpack: {failure}")
    if comparison.failures:
        raise typer.Exit(EXIT_FOUND_FAULTS)


@eval_app.command()
def tune(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Labelled sets, as for `run`, or git repositories.")],
    shares: Annotated[
        list[str] | None, Option("--share", metavar="SET=N,...", help="How much a set counts in the fit. By default 1.")
    ] = None,
    budgets: Annotated[list[str] | None, Option("--budget", metavar="N,...", help="By default 2000.")] = None,
    validate: Annotated[bool, Option("--validate", help="Measure on held-out stores, and on held-out sets.")] = False,
    ablate: Annotated[bool, Option("--ablate", help="Measure without each technique in turn.")] = False,
    cache: CacheOption = None,
    repositories: Annotated[
        list[Path] | None, Option("--history", metavar="REPO", help="Also fit on this repository's log. Repeatable.")
    ] = None,
    questions: QuestionsOption = _HISTORY_QUESTIONS,
    store: OwnStoreOption = DEFAULT_STORE,
) -> None:
    """Fit ranking's weights and print them. This is for work on Pinpack itself, and changes nothing."""
    from pinpack.evals.disk_cache import default_cache
    from pinpack.evals.history.clones import is_repository
    from pinpack.evals.history.questions import history_sets
    from pinpack.evals.loading import holds_sets, load_sets
    from pinpack.evals.stores import Setup
    from pinpack.evals.tuning.ablation import Tuning

    sizes = _budgets(budgets) or [_USUAL_BUDGET]
    shares_by_set = dict(map(_share, names(shares) or ()))
    setup = Setup(cache=cache or default_cache(), store=store, progress=progress_bar)
    logs = [path for path in paths if is_repository(path) and not holds_sets(path)]
    sets = load_sets(*(path for path in paths if path not in logs))
    sets += history_sets(*logs, *(repositories or ()), questions=questions)
    tuning = Tuning(sets, shares_by_set, setup, sizes)
    say_json(tuning.fitted())
    trials = (tuning.validation() if validate else {}) | (tuning.ablation() if ablate else {})
    shown = ["recall@10", "ndcg@10", "file@5"]
    shown += [f"{measure}_in_{size}" for measure in _TUNING_MEASURES for size in sizes]
    for label, row in tuning.measure(trials).items():
        say(label)
        for name, means in row.items():
            figures = [f"{measure} {means[measure]:.3f}" for measure in shown if measure in means]
            say(f"  {name:<11} " + "  ".join(figures))


def _share(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    is_number = number.replace(".", "", 1).isdecimal()
    if not name or not is_number or float(number) == 0:
        raise InvalidInput(f"{text!r} is not a share. Give a set's name and a number above 0: --share locomo=3.")
    return name, float(number)


@eval_app.command("cache")
def cache_command(
    path: Annotated[Path, Argument(help="A labelled set of conversations, such as LoCoMo.")],
    agents: Annotated[int, Option(min=1, help="Agents that take turns.")] = 3,
    turns: Annotated[int, Option(min=1, help="Turns of each.")] = 20,
    budget: Annotated[
        int, Option(min=400, help="Tokens retrieved a turn. Pinpack also gets half and a quarter.")
    ] = 2000,
    system_tokens: Annotated[int, Option(min=0, help="The size of the system prompt.")] = 500,
    answer_tokens: Annotated[int, Option(min=0, help="The size of each answer.")] = 100,
    breakpoints: Annotated[int, Option(min=3, help="Breakpoints allowed in a request.")] = 4,
    lookback: Annotated[int, Option(min=1, help="Blocks searched from each breakpoint.")] = 20,
    minimum: Annotated[int, Option(min=0, help="The shortest prefix that is cached, in tokens.")] = 1024,
    write_price: Annotated[float, Option(min=0, help="Against the input price.")] = 1.25,
    read_price: Annotated[float, Option(min=0, help="Against the input price.")] = 0.1,
    as_json: JsonOption = False,
) -> None:
    """Replay conversations through a simulated prompt cache, and compare ways to put memory in a prompt."""
    from pinpack.evals.loading import load_sets
    from pinpack.evals.prompt_cache.replay import Trace, replay, scores_text
    from pinpack.evals.prompt_cache.simulator import Terms

    trace = Trace(agents, turns, budget, system_tokens, answer_tokens)
    terms = Terms(breakpoints, lookback, minimum, write_price, read_price)
    for question_set in load_sets(path):
        with progress_bar(f"Replaying {question_set.name}") as progress:
            scores = replay(question_set, trace, terms, progress)
        result = {"simulated": True, "set": question_set.name, "trace": trace, "terms": terms, "scores": scores}
        say_result(result, scores_text(scores, trace), as_json=as_json)


@eval_app.command()
def coordination(
    agents: Annotated[int, Option(min=2, max=64, metavar="N", help="How many agent processes.")] = 8,
    operations: Annotated[int, Option(min=1, metavar="N", help="How many operations, at least, in all.")] = 10_000,
    kills: Annotated[
        int | None, Option(min=0, metavar="N", help="How many SIGKILLs. By default one for 100 operations.")
    ] = None,
    attacks: Annotated[
        int | None, Option(min=0, metavar="N", help="How many attacks by a hostile agent. By default one for 200.")
    ] = None,
    suspensions: Annotated[
        int | None, Option(min=0, metavar="N", help="How many SIGSTOPs. By default one for 500 operations.")
    ] = None,
    cuts: Annotated[
        int | None,
        Option(min=0, metavar="N", help="How often PostgreSQL is cut off, if it is used. By default once in 2,000."),
    ] = None,
    replicas: Annotated[
        int, Option(min=0, max=16, metavar="N", help="Start N servers, and have the agents use those.")
    ] = 0,
    spaces: Annotated[
        int,
        Option(min=1, max=8, metavar="N", help="Share the work among N spaces, each with agents of the same names."),
    ] = 1,
    store: Annotated[
        str | None, Option(metavar="DIR|URL", help="An empty store to use. By default a temporary folder.")
    ] = None,
    disrupt: Annotated[
        str | None,
        Option(metavar="COMMAND", help="A shell command to run once in the second half, such as a database's restart."),
    ] = None,
    plant: Annotated[Fault | None, Option(help="Break a promise on purpose, to see its counter fire.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Chooses the operations.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Check the promises while many processes share a store, and are killed, suspended and attacked.

    Exits with 3 unless every counter is 0.
    """
    from pinpack.evals.coordination.report import report_text
    from pinpack.evals.coordination.run import evaluate

    # Exiting by an exception runs the clean-up, so that no server is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_EXIT_BY_SIGNAL + number))
    if kills is None:
        kills = operations // _OPERATIONS_PER_KILL
    if attacks is None:
        attacks = operations // _OPERATIONS_PER_ATTACK
    if suspensions is None:
        suspensions = operations // _OPERATIONS_PER_SUSPENSION
    if cuts is None:
        cuts = operations // _OPERATIONS_PER_CUT if store and store.startswith(SCHEMES) else 0
    plan = Plan(
        agents=agents,
        operations=operations,
        kills=kills,
        replicas=replicas,
        seed=seed,
        plant=plant,
        disrupt=disrupt,
        attacks=attacks,
        suspensions=suspensions,
        cuts=cuts,
        spaces=spaces,
    )
    with progress_bar("Operations") as progress:
        report = evaluate(plan, store, progress)
    say_result(report, report_text(report), as_json=as_json)
    if not report.passed:
        raise typer.Exit(EXIT_FOUND_FAULTS)


@eval_app.command()
def handoff(
    writes: Annotated[
        list[str] | None, Option(metavar="N,...", help="The lengths of the runs. By default 10,100,1000.")
    ] = None,
    teams: Annotated[int, Option(min=1, metavar="N", help="How many teams play each length.")] = 3,
    seed: Annotated[int, Option(metavar="N", help="Chooses the first team's scripts.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Play teams of scripted agents over MCP, and count how often one acts without the newest state.

    Exits with 3 if one does so with a pack.
    """
    from pinpack.evals.handoff.report import report_text
    from pinpack.evals.handoff.run import LENGTHS, evaluate

    lengths = _counts(writes, "length", "writes", "--writes 10,100")
    with progress_bar("Writes") as progress:
        report = evaluate(lengths or LENGTHS, teams, seed, progress)
    say_result(report, report_text(report), as_json=as_json)
    if not report.passed:
        raise typer.Exit(EXIT_FOUND_FAULTS)


@app.command()
def bench(
    sets_path: Annotated[
        Path | None,
        Argument(help="Labelled sets, as for `eval`, to take text and questions from. By default generated."),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            help="Of team, upkeep, start, long, stack, lancedb, busy, write, embedding, ingest, repository, and (not "
            "by default) scale and spaces.",
        ),
    ] = None,
    chunks: Annotated[
        list[str] | None,
        Option(
            metavar="N,...", help="Store sizes. By default 20000,200000; for lancedb, 20000,100000; for scale, 1000000."
        ),
    ] = None,
    queries: Annotated[int, Option(min=1, metavar="N", help="The most queries to time in each measurement.")] = 200,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure Pinpack's speed beside that of its peers."""
    from pinpack.evals.bench.benchmarks import run_benchmarks
    from pinpack.evals.bench.report import results_text
    from pinpack.evals.disk_cache import default_cache

    results = run_benchmarks(
        sets_path,
        only=names(only) or (),
        sizes=_counts(chunks, "size", "chunks", "--chunks 20000,100000"),
        queries=queries,
        cache=cache or default_cache(),
        progress=progress_bar,
        tell=warn,
    )
    say_result(results, results_text(results), as_json=as_json)
