"""Sharing GPU memory with other libraries."""

import nthdim as nd
import numpy as np
import pytest


class Producer:
    """Another library's array, which notes what it is asked."""

    def __init__(self, x):
        self.x, self.requests = x, []

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()

    def __dlpack__(self, **request):
        self.requests.append(request)
        return self.x.__dlpack__(**request)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


def test_memory_is_shared(gpu):
    x = nd.arange(12, dtype="f4", device=gpu).reshape(3, 4)
    producer = Producer(x[::-1, 1::2])
    assert producer.__dlpack_device__() == (2, int(gpu.partition(":")[2]))
    for borrow in nd.from_dlpack, nd.asarray:
        borrowed = borrow(producer)
        borrowed[0, 0] += 100
        assert (borrowed.device, borrowed.strides) == (gpu, (-16, 8))
    del x
    assert producer.x.tolist() == borrowed.tolist() == [[209, 11], [5, 7], [1, 3]]
    assert nd.median(producer).device == gpu
    assert {request["stream"] for request in producer.requests} == {1}


def test_an_old_producer_is_given_the_stream_too(gpu):
    producer = OldProducer(nd.ones(2, "f4", device=gpu))
    assert nd.from_dlpack(producer).tolist() == [1, 1] and producer.requests == [{"stream": 1}]


def test_managed_memory_is_asked_for_on_the_host():
    class Managed(Producer):
        def __dlpack_device__(self):
            return 13, 0

    producer = Managed(np.ones(2))
    assert nd.from_dlpack(producer).device == "cpu"
    assert producer.requests == [{"max_version": (1, 0), "dl_device": (1, 0)}]


def test_copies_and_moves(gpu):
    x = nd.ones(3, "f4", device=gpu)
    for copy in (
        nd.from_dlpack(x, copy=True),
        nd.array(Producer(x)),
        nd.from_dlpack(x, device="cpu"),
    ):
        copy[...] = 0
    assert np.from_dlpack(x, device="cpu").tolist() == [1] * 3
    assert nd.from_dlpack(np.ones(3), device=gpu).device == gpu
    assert nd.from_dlpack(x[:0]).shape == (0,)
    with pytest.raises(BufferError, match="copy"):
        nd.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises(BufferError, match="copy"):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(ValueError, match="read-only"):
        nd.from_dlpack(nd.broadcast_to(x, (2, 3)))[0] = 2
    with pytest.raises(ValueError, match="no stream 0"):
        x.__dlpack__(stream=0)


@pytest.mark.parametrize(
    ("stream", "at_export", "at_release"),
    [
        (None, [], []),
        (1, [], []),
        (2, ["stream 2 waits"], ["wait for all"]),
        (0x7F00_0000_1000, [f"stream {0x7F00_0000_1000} waits"], ["wait for all"]),
        (-1, [], ["wait for all"]),
    ],
)
def test_a_consumers_stream_is_put_in_order(gpu, emulator, stream, at_export, at_release):
    x = nd.ones(3, "f4", device=gpu)
    emulator.events()
    capsule = x.__dlpack__(stream=stream, max_version=(1, 0))
    del x
    assert emulator.events() == at_export
    del capsule
    assert emulator.events() == at_release


def test_borrowed_memory_is_returned_only_after_our_work(gpu, emulator):
    borrowed = nd.from_dlpack(nd.ones(3, "f4", device=gpu))
    in_use = emulator.bytes_in_use()
    emulator.events()
    del borrowed
    assert emulator.events() == ["wait"] and emulator.bytes_in_use() == in_use - 12


def test_pytorch_on_a_stream_of_its_own(real_gpu):
    torch = pytest.importorskip("torch")
    with torch.cuda.device(real_gpu), torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.zeros(1 << 26, device=real_gpu)
        for _ in range(200):
            theirs += 1
        ours = nd.from_dlpack(theirs)
        for _ in range(200):
            ours += 1
        again = torch.from_dlpack(ours)
        assert again.data_ptr() == theirs.data_ptr() and bool((again == 400).all())
        assert torch.cuda.current_device() == theirs.device.index


def test_cupy_on_a_stream_of_its_own(real_gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Device(int(real_gpu.partition(":")[2])), cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.zeros(1 << 26, "f4")
        for _ in range(200):
            theirs += 1
        ours = nd.from_dlpack(theirs)
        for _ in range(200):
            ours += 1
        again = cupy.from_dlpack(ours)
        assert again.data.ptr == theirs.data.ptr and bool((again == 400).all())
