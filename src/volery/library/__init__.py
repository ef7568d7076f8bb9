"""`volery.Swarm`: a swarm whose script is the user's own Python program."""

from volery.library.errors import SwarmAgentError as SwarmAgentError
from volery.library.errors import SwarmPausedError as SwarmPausedError
from volery.library.errors import SwarmRefusedError as SwarmRefusedError
from volery.library.errors import SwarmStoppedError as SwarmStoppedError
from volery.library.session import Session as Session
from volery.library.swarm import Swarm as Swarm
from volery.records.errors import UsageError as UsageError
from volery.records.errors import VoleryError as VoleryError
from volery.records.messages import Usage as Usage
