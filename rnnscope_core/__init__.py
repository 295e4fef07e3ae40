"""What every part of rnnscope shares: errors, checks, files, results, and opening a user's model.

``errors``, ``checks``, ``files`` and ``results`` load no torch. The rest do, so none is imported.
"""
