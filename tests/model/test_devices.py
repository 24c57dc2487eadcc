"""The choices for devices that the tests may not have."""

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
