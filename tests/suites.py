"""Tiny suites, and a pool that runs them without starting a process."""

from tempo_bench.suite import Suite


class InProcess:
    def run(self, work, items, started):
        return ((item, work(item)) for item in items)

    def close(self):
        pass


def suite(*models, seeds=2, presentations=20, env="TempoWall-v0", **more):
    study = {"envs": [env], "conditions": {"steps": 8}}
    numbers = {"seeds": seeds, "presentations": presentations, "episodes": 20}
    return Suite.checked({"models": list(models), "study": [study], **numbers, **more})
