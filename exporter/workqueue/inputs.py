"""The inputs that Work Queue's collectors share. `system` gives them their providers."""

from exporter.core.inputs import Derived, Kept
from exporter.core.scrape import Input
from exporter.workqueue.logs.join import Joiner
from exporter.workqueue.logs.model import Logs
from exporter.workqueue.model import Contact, Listing, Roster
from exporter.workqueue.roster import Merger
from exporter.workqueue.selection import Selection
from exporter.workqueue.settings import WorkQueueSettings

SETTINGS: Input[WorkQueueSettings] = Input()
SELECTION: Input[Selection] = Input()
HAS_SOURCES: Input[bool] = Input()  # a target without it only knows of managers served elsewhere
LISTINGS: Input[list[list[Listing] | None]] = Input()  # of each catalog and file; None if down
CONTACTS: Input[list[Contact]] = Input()  # of the managers that are queried
LOGS: Input[list[Logs | None]] = Input()  # of each --workqueue.log; None if down

_REPORTED: Input[Roster] = Derived(Merger.merge, Kept(Merger), LISTINGS, CONTACTS)
ROSTER: Input[Roster] = Derived(Joiner.join, Kept(Joiner), _REPORTED, LOGS, SELECTION)
