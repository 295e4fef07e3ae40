"""From strings to ids, and from ids to their first vectors."""

from .tokenizer import Tokenizer
from .vocabulary import Vocabulary

__all__ = ["Tokenizer", "Vocabulary"]
