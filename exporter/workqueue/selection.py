"""Which managers, factories and users the filters let through, and how many categories."""

from dataclasses import dataclass

from exporter.settings.values import Pattern
from exporter.workqueue.model import Factory, Manager


@dataclass(frozen=True)
class Selection:
    project: Pattern | None = None
    user: Pattern | None = None
    max_categories: int | None = None

    def has_user(self, user: str) -> bool:
        return not self.user or bool(self.user.fullmatch(user))

    def has_manager(self, manager: Manager) -> bool:
        return self.has_run(manager.user, manager.project)

    def has_run(self, user: str, project: str) -> bool:
        return self.has_user(user) and self._has_project(project)

    def has_factory(self, factory: Factory) -> bool:
        projects = (factory.project, *factory.served_projects)
        return self.has_user(factory.user) and any(map(self._has_project, projects))

    def _has_project(self, project: str) -> bool:
        return not self.project or bool(self.project.fullmatch(project))
