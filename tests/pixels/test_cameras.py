"""Cameras of several sizes, depth images and resizing, from the task's arrays to the bytes that replay holds."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightsac.core.codec import Codec
from lightsac.core.errors import UserError
from lightsac.core.images import resized
from lightsac.core.spec import Spec

ACTION = spaces.Box(-1, 1, (2,))


def camera(height, width):
    return spaces.Box(0, 255, (height, width, 3), np.uint8)


def spec_of(**parts):
    return Spec.from_spaces(spaces.Dict(parts), ACTION)


@pytest.mark.parametrize(("full", "small"), [((48, 64), (24, 32)), ((45, 70), (20, 21)), ((20, 20), (30, 40))])
def test_resizing_averages_over_each_pixels_area_with_the_same_bits_for_arrays_and_tensors(full, small):
    frames = np.random.default_rng(0).integers(256, size=(2, 3, *full), dtype=np.uint8)
    fine = frames.repeat(small[0], -2).repeat(small[1], -1)
    exact = fine.reshape(2, 3, small[0], full[0], small[1], full[1]).mean((3, 5))
    found = resized(frames, small)
    assert found.dtype == np.uint8
    assert np.abs(found - exact).max() <= 1
    assert np.array_equal(resized(torch.from_numpy(frames), small).numpy(), found)


def test_resizing_depth_makes_up_no_distance():
    depth = np.random.default_rng(0).choice(np.uint16([0, 400, 3000]), (1, 45, 70))
    assert set(np.unique(resized(depth, (20, 21)))) == {0, 400, 3000}


@pytest.mark.parametrize(
    ("name", "space", "metre"),
    [
        ("range", spaces.Box(0, 65535, (24, 24), np.uint16), 1000),
        ("wrist_depth", spaces.Box(0, 32767, (24, 24, 1), np.int16), 1000),
        ("Depth", spaces.Box(0, np.inf, (24, 24)), 1),
        ("depth", spaces.Box(0, 5000, (24, 24)), 1000),
        ("prices", spaces.Box(0, np.inf, (24, 24)), 0),
        ("market_depth", spaces.Box(0, np.inf, (10, 4)), 0),
    ],
)
def test_what_counts_as_depth(name, space, metre):
    (part,) = spec_of(**{name: space}).observations
    assert (part.kind, part.metre) == ("image" if metre else "box", metre)


def test_a_log_of_resized_frames_fits_its_cameras_at_either_size_and_no_other():
    log = spec_of(top=camera(24, 32)).resized_from({("top",): (48, 64)})
    assert Spec.from_dict(log.to_dict()) == log
    frames = np.random.default_rng(0).integers(256, size=(2, 48, 64, 3), dtype=np.uint8)
    small = np.moveaxis(resized(np.moveaxis(frames, -1, 1), (24, 32)), 1, -1)
    for given in (frames, small):
        task = spec_of(top=camera(*given.shape[1:3]))
        log.require_same(task, "The log", "the task", "")
        read = task.read_as(log)
        assert read.observations[0].shape == given.shape[1:]
        assert np.array_equal(Codec(read).pack([given], None).image, Codec(log).pack([small], None).image)
    with pytest.raises(UserError, match="does not fit"):
        log.require_same(spec_of(top=camera(96, 128)), "The log", "the task", "")
