"""A server lets only so many threads wait for the index. The others have checked nothing."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from slopguard.core.inventory import Inventory
from slopguard.core.model import Purpose
from slopguard.core.settings import Settings
from slopguard.index.workers import MAY_WAIT
from slopguard.session import Session


def test_a_thread_that_cannot_wait_for_anothers_look_up_passes_no_malware(index, mention):
    index.add_established("ferns")
    index.add("ferns", "0.9", age_days=300, vulnerabilities=[{"id": "MAL-0000-1"}])
    asked, may_answer = threading.Event(), threading.Event()

    def stall(request):
        if request.path.endswith("/0.9/json"):
            asked.set()
            may_answer.wait(10)

    index.handler = stall
    busy = copy_context()
    busy.run(MAY_WAIT.set, lambda: False)
    settings = Settings(index_url=os.environ["SLOPGUARD_INDEX_URL"], transitive=False)
    with Session(settings, Purpose.INSTALL) as first, ThreadPoolExecutor() as pool:
        waiting = pool.submit(first.check, Inventory([mention("ferns==0.9")]))
        assert asked.wait(10)
        second = Session(settings, Purpose.INSTALL, evidence=first.evidence)
        hurried = busy.run(second.check, Inventory([mention("ferns==0.9")]))
        may_answer.set()
        assert (waiting.result().verdict, hurried.verdict) == ("block", "unverified")
