"""The code for CUDA, run on the CPU: graphs and compiling give eager's results, and their failures cost only speed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from stavemill.generate import Generator, Request
from stavemill.generate.decoder import Decoder
from stavemill.model import transformer
from stavemill.model.graphs import Graphs
from stavemill.train.stepping.process_group import ProcessGroup
from stavemill.train.stepping.stepper import Stepper
from tests.model import cuda
from tests.model.cuda import RefusesStrayTensors, like_cuda
from tests.train.tiny_runs import CPU, MICRO, lively_model, make_run, plan_for

SMALL = {**MICRO, "context": 256, "batch_size": 2, "dropout": 0.1, "precision": "bf16", "steps": 6}


def train(data, device=CPU, **settings):
    """Each step's loss, and the last weights."""
    plan = plan_for(data, **{**SMALL, **settings})
    stepper, batches = Stepper(plan.model, plan.run.settings, device, ProcessGroup()), plan.batches()
    losses = [
        stepper.step(step, stepper.load(batches.at(step))) for step in range(1, plan.run.settings.steps + 1)
    ]
    return torch.stack(losses), plan.model.state_dict()


def assert_equal(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


@pytest.fixture(scope="module")
def eager(data):
    with like_cuda():
        return train(data, compile=False)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return make_run(data, tmp_path_factory.mktemp("run"), context=256)


def sample(run):
    samples = Generator(run, "cpu", "fp32").generate(Request({"genre": "folk"}, n=2, seed=0, beats=2))
    return [each.tokens.tolist() for each in samples]


def test_graphs_train_exactly_as_eager_does(data, eager, capsys):
    with like_cuda() as card:
        assert_equal(train(data), eager)
    assert card.n_replays == 7 > len(card.graphs) > 1 and not capsys.readouterr().err


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_cudas_kernels_and_packing_give_the_cpus_losses(data, recipe):
    on_cpu, _ = train(data, recipe=recipe, steps=3, dropout=0, precision="fp32")
    with like_cuda() as card:
        torch.testing.assert_close(
            train(data, recipe=recipe, steps=3, dropout=0)[0], on_cpu, rtol=0.005, atol=0
        )
    assert card.n_replays == 4


def test_a_padded_vocabulary_gives_the_same_logits():
    x, weight = torch.randn(5, 8), torch.randn(70, 8)
    logits = transformer.padded_linear(x, weight)
    torch.testing.assert_close(logits, x @ weight.T)
    assert logits.stride(0) == 128


def test_graphs_sample_the_cpus_tokens_on_a_thread_that_never_chose_the_card(run, capsys):
    expected = sample(run)
    with like_cuda() as card, ThreadPoolExecutor() as studio:
        assert studio.submit(sample, run).result() == expected
    assert card.n_replays > 3 and not capsys.readouterr().err


def test_graphs_decode_the_cpus_logits_across_spans(data):
    plan = plan_for(data, fill=0, **SMALL)
    model, tokens = lively_model(plan), np.resize(plan.batches().at(1)[0].tokens, 135)

    def logits():
        decoder, row = Decoder(model, 1), model.reader.open(256)
        row.read(tokens[:123])
        decoder.prefill([row])
        row.read(tokens[123:])
        return [decoder.step() for _ in range(12)]

    expected = logits()
    with like_cuda() as card:
        torch.testing.assert_close(logits(), expected, rtol=1e-4, atol=1e-4)
    assert [graph.n_replays for graph in card.graphs] == [6, 6]


def wait_for_the_device(monkeypatch):
    forward = transformer.Norm.forward
    monkeypatch.setattr(
        transformer.Norm, "forward", lambda self, x: x.sum().item() is None or forward(self, x)
    )


def replay_nothing(monkeypatch):
    monkeypatch.setattr(cuda.Graph, "replay", lambda _: None)


def replay_half(monkeypatch):
    replay = cuda.Graph.replay

    def half(graph):
        del graph.calls[len(graph.calls) // 2 :]
        replay(graph)

    monkeypatch.setattr(cuda.Graph, "replay", half)


@pytest.mark.parametrize("fault", [wait_for_the_device, replay_nothing, replay_half])
def test_a_failed_graph_costs_one_line_and_no_result(data, eager, run, monkeypatch, capsys, fault):
    expected = sample(run)
    fault(monkeypatch)
    for work, result in ((lambda: train(data), eager), (lambda: sample(run) + sample(run), 2 * expected)):
        with like_cuda() as card:
            assert_equal(work(), result)
        (notice,) = capsys.readouterr().err.splitlines()
        assert "without graphs" in notice and len(card.graphs) == 1
        assert card.stream == "default" and not card.random.is_capturing


def test_live_graphs_never_share_a_stream():
    with like_cuda() as card:
        trainer = Graphs(CPU)
        assert trainer.stream not in [Graphs(CPU).stream for _ in range(70)]
        samplers = [Graphs(CPU) for _ in range(32)]
        assert len({each.stream for each in (trainer, *samplers)}) == 33
        total = torch.zeros(1)
        samplers[-1].run("add", lambda: total.add_(1), [total])
    assert total == 1 and not card.graphs


class FailsBackward(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clone())

    @staticmethod
    def backward(*_):
        raise RuntimeError("Python.h: No such file or directory\nand many more lines")


@pytest.mark.parametrize("fails_at", ["compile", "first backward", "later forward"])
def test_a_failure_to_compile_costs_one_line_and_no_result(data, monkeypatch, capsys, fails_at):
    def compile_layers(model):
        if fails_at == "compile":
            raise RuntimeError("Python.h: No such file or directory")
        # The first layer's gradients come last, so the failure finds most of the others written.
        model.before[0].norm.compile(backend=lambda graph, _: lambda *inputs: compiled(graph, inputs))
        model.is_compiled = True

    def compiled(graph, inputs):
        calls.append(1)
        if len(calls) == 3:
            raise RuntimeError("Python.h: No such file or directory")
        return (
            [FailsBackward.apply(each) for each in graph(*inputs)]
            if fails_at == "first backward"
            else graph(*inputs)
        )

    calls, expected = [], train(data, steps=4, compile=False)
    torch.compiler.reset()
    monkeypatch.setattr(transformer.Transformer, "compile_layers", compile_layers)
    assert_equal(train(data, steps=4, compile=True), expected)
    (notice,) = capsys.readouterr().err.splitlines()
    assert "torch.compile failed (Python.h" in notice


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_no_tensor_is_left_on_the_cpu(data, recipe):
    plan = plan_for(data, recipe=recipe, **SMALL)
    examples, settings = plan.batches().at(1), replace(plan.run.settings, optimizer="muon")
    with like_cuda(), RefusesStrayTensors():
        stepper = Stepper(plan.model, settings, torch.device("meta"), ProcessGroup())
        for packed in (examples, [examples[0]._replace(music=examples[0].music[:9])]):
            stepper._accumulate(stepper.runner.pack(packed))
        decoder = Decoder(plan.model.eval(), 2)
        decoder.graphs, row = None, plan.model.reader.open(256)
        row.read(examples[0].tokens[:20])
        decoder.prefill([row])
        assert decoder.step().is_meta
        with pytest.raises(RuntimeError, match="two devices"):
            decoder.outputs + torch.zeros(decoder.outputs.shape)
