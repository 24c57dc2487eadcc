"""The stock training stacks, given our model's shape, our windows and our dropout."""

import torch
import torch.nn.functional as F

from stavemill.inputs.packing import NOT_SCORED
from stavemill.model.hardware import pick_device, pick_dtype
from stavemill.tokenize.windows import WINDOW_TOKENS
from stavemill.train.stepping.micro_batches import CPU_TOKENS
from stavemill.train.stepping.optimizers import learning_rate


def gpt2(settings, vocabulary_size):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(
        vocab_size=-(-vocabulary_size // 64) * 64,
        n_positions=WINDOW_TOKENS,
        n_embd=settings.width,
        n_layer=settings.layers,
        n_head=settings.heads,
        activation_function="gelu_pytorch_tanh",
        resid_pdrop=settings.dropout,
        embd_pdrop=settings.dropout,
        attn_pdrop=0.0,
        tie_word_embeddings=False,
        bos_token_id=0,
        eos_token_id=None,
    )
    return GPT2LMHeadModel(config)


def x_transformer(settings, vocabulary_size, is_lineage):
    from x_transformers import Decoder, TransformerWrapper

    # Version 0.25 has neither fused attention nor dropout on a layer's output, so there it goes in the MLP.
    options = {"ff_dropout": settings.dropout}
    if not is_lineage:
        options = {
            "attn_flash": True,
            "attn_sublayer_dropout": settings.dropout,
            "ff_sublayer_dropout": settings.dropout,
        }
    return TransformerWrapper(
        num_tokens=-(-vocabulary_size // 64) * 64,
        max_seq_len=WINDOW_TOKENS,
        emb_dropout=settings.dropout,
        attn_layers=Decoder(dim=settings.width, depth=settings.layers, heads=settings.heads, **options),
    )


class StockTrainer:
    """`stack` is gpt2 or x-transformers, both compiled and in our precision, or lineage: eager and in fp32."""

    def __init__(self, stack, settings, vocabulary_size):
        self.stack, self.settings, self.device = stack, settings, pick_device()
        self.is_lineage = stack == "lineage"
        self.dtype = torch.float32 if self.is_lineage else pick_dtype(self.device)
        # The lineage keeps every attention matrix in fp32, so a whole batch does not fit in 80 GB.
        self.rows_at_once = 16 if self.is_lineage else settings.batch_size
        if self.device.type == "cpu":
            self.rows_at_once = CPU_TOKENS // WINDOW_TOKENS  # Accumulating is faster there, as it is for us.
        torch.manual_seed(settings.seed)
        model = (
            gpt2(settings, vocabulary_size)
            if stack == "gpt2"
            else x_transformer(settings, vocabulary_size, self.is_lineage)
        )
        self.model = model.to(self.device)
        self.optimizer = torch.optim.AdamW(
            model.parameters(),
            betas=(0.9, settings.adam_beta2),
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self.compiled_nats = self.nats if self.is_lineage else torch.compile(self.nats, dynamic=False)

    def nats(self, inputs, targets):
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype != torch.float32):
            logits = (
                self.model(inputs, use_cache=False).logits if self.stack == "gpt2" else self.model(inputs)
            )
        return F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="sum")

    def rows(self, examples):
        """One window a row, padded on the right, where causal attention needs no mask."""
        rows = torch.zeros(
            2, len(examples), WINDOW_TOKENS, dtype=torch.int64, pin_memory=self.device.type == "cuda"
        )
        rows[1] = NOT_SCORED
        for row, example in enumerate(examples):
            rows[0, row, : example.n_inputs] = torch.from_numpy(example.tokens[:-1])
            rows[1, row, len(example.prefix) - 1 : example.n_inputs] = torch.from_numpy(example.music)
        return rows.to(self.device, non_blocking=True)

    def step(self, step, examples):
        self.optimizer.param_groups[0]["lr"] = learning_rate(self.settings, step)
        n_scored = sum(len(example.music) for example in examples)
        for rows in self.rows(examples).split(self.rows_at_once, dim=1):
            (self.compiled_nats(*rows) / n_scored).backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def total_nats(self, examples):
        self.model.eval()
        total = sum(
            self.nats(*self.rows(examples[first : first + 32])) for first in range(0, len(examples), 32)
        )
        self.model.train()
        return float(total)
