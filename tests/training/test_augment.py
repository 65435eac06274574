import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgbench.harness.core.settings import Augmentation
from dgbench.harness.training.augment import _hue_turn, augment

EVERYTHING = Augmentation(crop=0.7, flip=True, jitter=0.3, greyscale=0.1)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def copies(count, channels=3):
    return torch.rand(1, channels, 6, 8, generator=seeded()).repeat(count, 1, 1, 1)


def test_no_augmentation_changes_nothing():
    assert torch.equal(augment(copies(2), Augmentation(), seeded()), copies(2))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("settings", [Augmentation(crop=0.7), Augmentation(jitter=0.3)])
def test_each_image_gets_its_own_draw(settings, channels):
    assert len(augment(copies(20, channels), settings, seeded()).unique(dim=0)) == 20


def test_half_of_the_images_are_flipped():
    images = copies(1000)
    out = augment(images, Augmentation(flip=True), seeded())
    flipped, kept = ((out == view).flatten(1).all(1) for view in (images.flip(3), images))
    assert (flipped ^ kept).all() and 450 < flipped.sum() < 550


def test_crops_lie_inside_with_the_asked_area_and_shape():
    steps = (torch.arange(32) + 0.5) / 32
    y, x = torch.meshgrid(steps, steps, indexing="ij")
    out = augment(
        torch.stack([x, y, x]).expand(1000, -1, -1, -1), Augmentation(crop=0.5, flip=True), seeded()
    )
    # Each pixel holds the place that it was taken from.
    width, height = 2 * (out[:, :2, 24, 24] - out[:, :2, 8, 8]).T
    centre = out[:, :2, 15:17, 15:17].mean((2, 3))
    area, aspect = width.abs() * height, width.abs() / height
    assert 0.499 < area.min() < 0.51 and 0.99 < area.max() < 1.001
    assert area.mean().item() == pytest.approx(0.75, abs=0.02)
    assert 0.749 < aspect.min() < 0.77 and 1.3 < aspect.max() < 1.334
    assert ((centre - 0.5).abs() + torch.stack([width.abs(), height], 1) / 2).max() < 0.5001
    assert centre.std(0).min() > 0.03 and 450 < (width < 0).sum() < 550


def test_greyscale_is_luma_for_the_asked_share():
    images = copies(1000)
    out = augment(images, Augmentation(greyscale=0.2), seeded())
    luma = 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
    grey, kept = ((out - view).abs().amax((1, 2, 3)) < 1e-5 for view in (luma, images))
    assert (grey ^ kept).all() and 160 < grey.sum() < 240


def test_jitter_scales_a_flat_grey_by_the_brightness_alone():
    out = augment(torch.full((500, 3, 2, 2), 0.5), Augmentation(jitter=0.3), seeded()).flatten(1)
    assert out.std(1).max() < 1e-5
    assert (out.min().item(), out.max().item()) == pytest.approx((0.35, 0.65), abs=0.005)


def test_a_third_of_a_hue_turn_takes_red_to_green():
    turned = _hue_turn(torch.tensor(1 / 3)) @ torch.tensor([1.0, 0, 0])
    assert turned.tolist() == pytest.approx([0, 1, 0], abs=1e-6)


@given(
    st.builds(
        Augmentation,
        crop=st.floats(0.01, 1),
        flip=st.booleans(),
        jitter=st.floats(0, 0.5),
        greyscale=st.floats(0, 1),
    ),
    st.sampled_from([1, 3]),
    st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_results_are_repeatable_images_and_the_input_is_kept(settings, channels, layout):
    images = copies(3, channels).contiguous(memory_format=layout)
    out = augment(images, settings, seeded(1))
    assert out.shape == images.shape and out.min() >= 0 and out.max() <= 1 + 1e-6
    assert torch.equal(out, augment(images, settings, seeded(1)))
    assert torch.equal(images, copies(3, channels))


@pytest.mark.parametrize("settings", [EVERYTHING, Augmentation(flip=True)])
def test_no_pixel_is_read_by_the_host(settings):
    # Tensors on the meta device have no values, so any read or stray CPU operand raises.
    assert augment(copies(4).to("meta"), settings, seeded()).is_meta
