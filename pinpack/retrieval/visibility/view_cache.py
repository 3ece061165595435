"""The views that were used last. Callers with the same rights share one, and a write extends it."""

from collections.abc import Callable

from pinpack.core.rules import Rules
from pinpack.retrieval.query import Query
from pinpack.retrieval.visibility.build import Built, Viewpoint, build_view
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Ints
from pinpack.retrieval.visibility.readable import Access, AccessClasses
from pinpack.retrieval.visibility.view import View

# A view takes five to eight bytes for each chunk of the store.
_KEPT_VIEWS = 64


class ViewCache:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._classes_by_rules_version: dict[int, AccessClasses] = {}
        self._kept: list[tuple[tuple[int, int], Built]] = []
        """Each view with the versions of the rules at its snapshot and at the head. The latest is first."""

    def get(self, query: Query, rules_version_now: int, read_rules: Callable[[int], Rules]) -> View:
        rules_versions = query.rules_version, rules_version_now
        then, now = self._access(query, rules_versions, read_rules)
        scope = self._catalog.scopes.numbers.get(query.run, -1)
        viewpoint = Viewpoint(then, now, query.filters, query.head_seq, query.instant_micros, scope)
        built = build_view(self._catalog, viewpoint, self._take_like(rules_versions, viewpoint))
        self._kept.insert(0, (rules_versions, built))
        del self._kept[_KEPT_VIEWS:]
        return built.view

    def revise(self, records: Ints) -> None:
        """These records have changed in the catalog. So have their ties to others, so the views are made anew."""
        self._kept = []
        for classes in self._classes_by_rules_version.values():
            classes.classify_again(records)

    def _access(
        self, query: Query, rules_versions: tuple[int, int], read_rules: Callable[[int], Rules]
    ) -> tuple[Access, Access]:
        # The classes grow as they are used. They are put back only on success, as an error may leave them half grown.
        earlier = self._classes_by_rules_version
        self._classes_by_rules_version = {}
        kept = self._kept
        self._kept = []
        classes = {}
        for version in set(rules_versions):
            classes[version] = earlier.get(version) or AccessClasses(self._catalog, read_rules(version))
        then, now = (classes[version].access_of(query.caller) for version in rules_versions)
        self._classes_by_rules_version = classes
        # Classes that are made anew get other numbers, so a view is kept only while its classes are.
        lasting = classes.keys() & earlier.keys()
        self._kept = [(versions, built) for versions, built in kept if lasting.issuperset(versions)]
        return then, now

    def _take_like(self, rules_versions: tuple[int, int], viewpoint: Viewpoint) -> Built | None:
        """Take out a view that has the same filters, and the same rights to all the records that it knows."""
        then = viewpoint.then.classes.tobytes()
        now = viewpoint.now.classes.tobytes()
        for place, (versions, built) in enumerate(self._kept):
            old = built.viewpoint
            if (versions, old.filters) != (rules_versions, viewpoint.filters):
                continue
            if then.startswith(old.then.classes.tobytes()) and now.startswith(old.now.classes.tobytes()):
                del self._kept[place]
                return built
        return None
