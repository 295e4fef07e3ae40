"""Searching for the word that takes given states to given targets.

One GRU layer has its derivatives written out. Other cells use reverse mode, with a Jacobian's
passes batched by ``torch.func.vmap``, because forward mode fails on nn.LSTM. For torch's own cells,
U h + b is computed once for each state. Finished problems leave the batch.
"""
