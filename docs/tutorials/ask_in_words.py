"""
Ask a language model in words
=============================

"A coin is heads up. Ann flips it. Bob leaves it. Now it is ..." To answer such questions, a model
must track the group C2: a flip swaps the two sides, and two flips undo each other.

We ask a Hugging Face model in its own words, and let discovery choose the questions. This needs the
extra ``hf``. To keep it quick, we first train a very small GPT-2 ourselves.
"""

# %%
# Train a small model
# -------------------
# It sees stories of one to five moves, and learns to predict their last word.

import matplotlib.pyplot as plt
import tokenizers
import torch
import transformers

import liegroup
import rnnscope

OPENING, QUESTION = "A coin is heads up.", " Now it is"
MOVES, ANSWERS = [" Bob leaves it.", " Ann flips it."], [" heads", " tails"]

splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="[UNK]"))
splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
trainer = tokenizers.trainers.WordLevelTrainer(special_tokens=["[UNK]"], show_progress=False)
splitter.train_from_iterator([OPENING, QUESTION, *MOVES, *ANSWERS], trainer)
tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, unk_token="[UNK]")

torch.manual_seed(0)
sizes = {"n_embd": 64, "n_layer": 1, "n_head": 8, "n_positions": 128, "initializer_range": 0.15}
plain = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0)
special = {"bos_token_id": None, "eos_token_id": None}
network = transformers.GPT2LMHeadModel(
    transformers.GPT2Config(vocab_size=len(tokenizer), **sizes, **plain, **special)
)


def stories(length):  # Every story of so many moves, with its answer.
    for flips in torch.cartesian_prod(*[torch.arange(2)] * length).view(-1, length).tolist():
        moves = "".join(MOVES[flip] for flip in flips)
        yield OPENING + moves + QUESTION + ANSWERS[sum(flips) % 2]


batches = [torch.tensor(tokenizer(list(stories(n))).input_ids) for n in range(1, 6)]
optimizer = torch.optim.Adam(network.parameters(), lr=0.001)
for _ in range(2000):
    loss = sum(
        torch.nn.functional.cross_entropy(network(ids[:, :-1]).logits[:, -1], ids[:, -1])
        for ids in batches
    )
    if loss < 0.02:  # It is now right on every story.
        break
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
    optimizer.step()

# %%
# Ask it
# ------
# Each move is one *word* of the group, though it takes several tokens. The ``prefix`` and the
# ``suffix`` go round every sequence of moves. The ``classes`` are the tokens that count as answers.
#
# ``max_length`` says that the model is meant for up to five moves.

model = rnnscope.open_model(network, tokenizer=tokenizer)
question = {"prefix": OPENING, "suffix": QUESTION, "classes": ANSWERS}
report = liegroup.discover_automaton(model, MOVES, **question, max_length=5)
print(report)

# %%
# Does it hold on longer stories?
# -------------------------------
# The model has seen every story of up to five moves, so it could have learned them by heart. We
# give discovery the true task, and longer stories.


def coin(moves):
    return moves.cumsum(1) % 2


longer = liegroup.discover_automaton(model, MOVES, **question, max_length=12, truth=coin)
print(longer.verdict)

figure, axes = plt.subplots(figsize=(5, 3), layout="constrained")
axes.plot(list(longer.accuracy), list(longer.accuracy.values()), "o-")
axes.axvspan(0.5, 5.5, color="0.9", zorder=0, label="lengths seen in training")
axes.set(xlabel="moves", ylabel="share of right answers", ylim=(0, 1.05))
axes.legend()
plt.show()

# %%
# Past its training length, the model is no better than a guess. It has the group only on short
# stories, so always report the length with the name.
#
# Ask a pretrained model
# ----------------------
# Give its name in place of ``model``. The command takes the same question:
#
# .. code-block:: sh
#
#     rnnscope discover openai-community/gpt2 --prefix "A coin is heads up." \
#         --word " Bob leaves it." --word " Ann flips it." --suffix " Now it is" \
#         --answer " heads" --answer " tails"
#
# Put each space at the start of a piece, since GPT-2's tokens begin with theirs.
