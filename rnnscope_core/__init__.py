"""What every part of rnnscope shares: errors, files, and opening and calling a user's model.

``errors`` and ``files`` load no torch. The other modules do, so this file imports none of them.
"""
