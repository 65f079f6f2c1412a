"""Look up the benchmarks' scoring rules by name."""

from detbench import registry
from detbench.core.protocols.base import Metric, Protocol, SizeRange
from detbench.utils.choices import validate_choice
from detbench.utils.messages import Option

__all__ = ["PROTOCOLS", "Metric", "Protocol", "SizeRange", "find_protocol"]

PROTOCOLS: dict[str, Protocol] = {
    name: registry.find_named_values(f"core.protocols.{module}", Protocol, name)[0]
    for name, module in registry.PROTOCOLS.items()
}


def find_protocol(protocol: str | Protocol) -> Protocol:
    """Return the protocol with the name `protocol`, in any letter case. A `Protocol` is unchanged.

    Raises:
        InputError: `PROTOCOLS` has no such name.
    """
    if isinstance(protocol, Protocol):
        return protocol
    return PROTOCOLS[validate_choice(protocol, PROTOCOLS, Option("protocol"))]
