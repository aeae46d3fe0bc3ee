"""The controllers: for each, its parameters and wiring, and a kernel imported on first use."""

from brainlesslab._core.registry import Registry
from brainlesslab.nodes.base import Node
from brainlesslab.nodes.esn import Esn
from brainlesslab.nodes.falandays import Falandays
from brainlesslab.nodes.sorn import Sorn

NODES: Registry[Node] = Registry(Node, "brainlesslab.nodes", [Sorn, Esn, Falandays])
