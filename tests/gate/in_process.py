"""The proxy's parts in the test's own process, with no installer behind them."""

from slopguard.gate.ledger import Ledger
from slopguard.gate.proxy_admission import ProxyAdmission
from slopguard.gate.relay import Relay
from slopguard.index.network import Network
from slopguard.installers.plan import InstallRequest, Plan, guarded_cache


class NoInstaller(Plan):
    def steps(self, proxy, bundle):
        return []


def relay_for(session, failures, **settings):
    """`settings` are attributes of the plan."""
    plan = NoInstaller()
    plan.request, plan.network, plan.cache = InstallRequest(), Network(), guarded_cache("pip", None)
    vars(plan).update(settings)
    return Relay(ProxyAdmission(session, plan, Ledger(plan)), failures)
