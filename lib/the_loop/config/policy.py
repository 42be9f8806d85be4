"""The config, as the rules see it."""

from the_loop import __version__
from the_loop.config.settings import Config
from the_loop.rules.instance_scope import instance_of
from the_loop.rules.policy import Policy


def policy_of(config: Config) -> Policy:
    scope = config.instance.scope
    # With its kind, so that an account on a tracker cannot pass for a login on the forge.
    accounts = [f"{kind}:{id}" for kind, each in config.trackers.items() for id in each.authorized_users]
    return Policy(
        authorized=frozenset([*config.routing.authorized_users, *accounts]),
        label=config.routing.label,
        version=__version__,
        keywords=config.routing.keywords,
        review_bots=frozenset(config.routing.review_bots),
        instance=instance_of(config.instance.name, scope.mode, scope.work_items),
        agents=frozenset({config.agent.kind, *config.agent.others}),
        has_workflow=config.graph.enabled,
        max_retries=config.polling.max_retries,
        budget_usd=config.agent.budget_usd,
        budget_tokens=config.agent.budget_tokens,
    )
