"""Networks that solve Dⁿh = 0, proposed in §5.2 of Cantrell (2018)."""

from .rnn import TransportRNN

__all__ = ["TransportRNN"]
