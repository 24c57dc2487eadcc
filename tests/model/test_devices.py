"""The choices for devices that the tests may not have."""

import os
from functools import cache

import pytest
import torch

from stavemill.common import StavemillError
from stavemill.generate import Generator, Request
from stavemill.model import hardware
from stavemill.model.cpu.rounding import Bf16Linear, Fp16Linear
from stavemill.model.hardware import (
    Hardware,
    Packing,
    choose_packing,
    describe,
    fastest_dtype,
    has_ragged_kernel,
    memory_bytes,
    pick_device,
    weights_for_sampling,
)
from stavemill.train.stepping.process_group import ProcessGroup
from stavemill.train.stepping.stepper import Stepper
from stavemill.train.stepping.threads import count_threads
from tests.model.mps import like_mps
from tests.train.tiny_runs import CPU, MICRO, make_run, plan_for

AMPERE = Hardware("cuda", multiplies_bf16=True, has_flash=True, has_triton=True)
ON_WINDOWS = Hardware("cuda", multiplies_bf16=True)
TURING = Hardware("cuda", has_triton=True)
MAC, AVX2 = Hardware("mps"), Hardware("cpu", has_fbgemm=True)
AVX512 = Hardware("cpu", multiplies_bf16=True, has_fbgemm=True)


@pytest.mark.parametrize(
    ("capability", "is_linux", "expected"),
    [
        ((9, 0), True, AMPERE),
        ((8, 6), False, ON_WINDOWS),
        ((7, 5), True, TURING),
        ((6, 1), True, Hardware("cuda")),
    ],
)
def test_a_card_is_described_by_what_it_and_torchs_build_can_do(monkeypatch, capability, is_linux, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: is_linux)
    monkeypatch.setattr(hardware, "find_spec", lambda _: object() if is_linux else None)
    assert describe.__wrapped__(torch.device("cuda")) == expected


def test_each_device_gets_its_fastest_types():
    devices = (AMPERE, TURING, MAC, AVX2, AVX512)
    bf16, fp16, fp32 = torch.bfloat16, torch.float16, torch.float32
    assert [fastest_dtype(each) for each in devices] == [bf16, fp16, fp32, fp32, bf16]
    assert [weights_for_sampling(each, "auto") for each in devices] == [None, None, None, fp16, bf16]
    assert not any(weights_for_sampling(each, "fp32") for each in devices)


def test_flash_attention_is_used_only_where_it_runs():
    assert has_ragged_kernel(AMPERE, torch.bfloat16, 64)
    assert not any(has_ragged_kernel(each, torch.bfloat16, 64) for each in (ON_WINDOWS, TURING, MAC, AVX512))
    assert not any(has_ragged_kernel(AMPERE, torch.bfloat16, width) for width in (12, 512))
    assert not has_ragged_kernel(AMPERE, torch.float32, 64)


def test_windows_are_packed_as_each_device_needs():
    mixed, full, short = [1000, 200, 300], [1000, 1020], [120, 90, 127]
    assert choose_packing(AMPERE, True, mixed, 1024) == Packing(512)
    assert choose_packing(TURING, False, mixed, 1024) == Packing(1)
    assert choose_packing(AVX2, False, mixed, 1024) == Packing(128)
    assert choose_packing(AMPERE, True, full, 1024) == choose_packing(MAC, False, mixed, 1024) == (1, 1024)
    assert choose_packing(AVX2, False, short, 1024) == (1, 128)
    # Learnt positions end at the context, and a passage that is scored whole may not.
    assert choose_packing(MAC, False, [290], 300) == (1, 300)
    assert choose_packing(MAC, False, [1100], 1024) == (1, 1100)


def test_only_a_cards_free_memory_is_counted_on(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (3_000, 80_000))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 500)
    for fraction, expected in ((1, 3_500), (0.025, 2_000)):
        monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda _, share=fraction: share)
        assert memory_bytes(torch.device("cuda")) == expected


def test_a_device_is_named_in_any_case_and_a_missing_one_lists_the_choices():
    assert pick_device("CPU") == CPU
    with pytest.raises(StavemillError, match=r"'cuda:99' is not available here.*cpu"):
        pick_device("cuda:99")


@pytest.fixture
def cards(monkeypatch):
    """Gives the computer some cards, each a compute capability. This torch has kernels only for 7.5 and later."""

    def install(*capabilities):
        def ones(size, device):
            if capabilities[device.index] < (7, 5):
                raise RuntimeError(
                    "CUDA error: no kernel image is available for execution on the device\nMore."
                )
            return torch.zeros(size)

        answers = {"device_count": len(capabilities), "is_available": bool(capabilities), "current_device": 0}
        for name, answer in (answers | {"set_device": None, "get_device_name": "Old card"}).items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda card: capabilities[card.index])
        monkeypatch.setattr(torch, "ones", ones)

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(hardware, "_notify_once", cache(hardware.notify))
    monkeypatch.setattr(hardware, "_unseen_card", hardware._unseen_card.__wrapped__)
    return install


def test_a_card_without_kernels_is_passed_over_with_the_remedy(cards, capsys, monkeypatch):
    cards((7, 0))
    assert pick_device() == pick_device() == CPU
    (notice,) = capsys.readouterr().err.splitlines()
    assert "Old card (cuda:0)" in notice and "CUDA 12.6" in notice
    with pytest.raises(StavemillError, match=r"CUDA 12\.6"):
        pick_device("cuda")

    cards((7, 0), (8, 0))
    assert pick_device() == pick_device("cuda:1") == torch.device("cuda:1")
    for rank, cause in (("0", "no kernels"), ("2", "--nproc-per-node 2")):
        monkeypatch.setenv("LOCAL_RANK", rank)
        with pytest.raises(StavemillError, match=cause):
            pick_device()


@pytest.mark.skipif(os.name == "nt", reason="stands in for nvidia-smi with a shell script")
@pytest.mark.parametrize(("build", "remedy"), [(None, "Install a CUDA build"), ("13.0", "Update the driver")])
def test_a_card_that_torch_does_not_see_is_mentioned(cards, capsys, monkeypatch, tmp_path, build, remedy):
    cards()
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert pick_device() == CPU and not capsys.readouterr().err

    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Some card (UUID: GPU-0)'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    with pytest.raises(StavemillError, match=remedy):
        pick_device("cuda")
    with monkeypatch.context() as hidden:
        hidden.setenv("CUDA_VISIBLE_DEVICES", "")
        assert pick_device() == CPU
    assert pick_device("cpu") == CPU and not capsys.readouterr().err
    assert pick_device() == CPU and remedy in capsys.readouterr().err


def test_data_parallel_threads_are_for_small_models_with_windows_to_share():
    assert [count_threads(*each) for each in ((2, 128, 6), (1, 128, 6), (8, 128, 1), (64, 128, 6), (8, 512, 16))] == [
        2, 1, 1, 4, 1,
    ]  # fmt: skip


@pytest.mark.parametrize("rounded", [Bf16Linear, Fp16Linear])
def test_rounded_weights_give_nearly_the_plain_product(rounded):
    dtype, here = torch.bfloat16 if rounded is Bf16Linear else torch.float32, describe(CPU)
    if not (here.multiplies_bf16 if rounded is Bf16Linear else here.has_fbgemm):
        pytest.skip("this CPU lacks the instructions")
    weight = torch.randn(512, 1024)
    for rows in (1, 50, 300):
        x = torch.randn(rows, 1024)
        assert (rounded(weight)(x.to(dtype)) - x @ weight.T).norm() < 0.005 * (x @ weight.T).norm()


def test_the_stand_in_for_mps_refuses_float64_and_missing_kernels():
    with like_mps():
        with pytest.raises(TypeError, match="float64"):
            torch.zeros(2, dtype=torch.float64)
        with pytest.raises(NotImplementedError, match="MPS has no"):
            torch.ones(2, 2).to_mkldnn()
        with pytest.raises(NotImplementedError, match="stable sort"):
            torch.arange(3).argsort(stable=True)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_training_and_sampling_run_as_on_mps(data, tmp_path, recipe):
    with like_mps():
        run = make_run(
            data, tmp_path / "run", recipe=recipe, steps=2, context=256, batch_size=2, device="cpu"
        )
        samples = Generator(run, "cpu").generate(Request(n=2, seed=0, beats=1))
    assert all(len(sample.score) for sample in samples)


def test_training_as_on_mps_soon_stops_meeting_new_shapes(data):
    with like_mps() as mps:
        plan = plan_for(data, context=512, **MICRO)
        stepper, batches, counts = (
            Stepper(plan.model, plan.run.settings, CPU, ProcessGroup()),
            plan.batches(),
            [],
        )
        for step in range(1, 9):
            stepper.step(step, stepper.load(batches.at(step)))
            counts.append(len(mps.shapes))
    assert len(set(counts)) <= 2
