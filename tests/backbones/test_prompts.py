import pytest
from pydantic import ValidationError

from dgbench.harness.backbones.prompts import check_prompts, class_names, unnamed_classes
from dgbench.harness.core import Backbone, InputError

PACS = ["art_painting", "cartoon", "photo", "sketch"]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["Alarm_Clock", "AnnualCrop", "T-shirt"], ["alarm clock", "annual crop", "t-shirt"]),
        (["Tomato___Late_blight", "iPod", "Кошка"], ["tomato late blight", "ipod", "кошка"]),
        (["001.Sooty_Albatross", "n02085620-Chihuahua"], ["sooty albatross", "chihuahua"]),
        (["1_euro", "2_euro"], ["1 euro", "2 euro"]),
        (["3_wheeler", "bus", "猫"], ["3 wheeler", "bus", "猫"]),
    ],
)
def test_labels_become_words(labels, names):
    assert list(class_names(labels, {}).values()) == names
    assert unnamed_classes(labels, {}) == []


@pytest.mark.parametrize(
    "code", ["0", "-1", "2.5", "n01440764", "class_3", "C4", "True", "no", "+"]
)
def test_a_code_needs_a_given_name(code):
    assert unnamed_classes([code, "dog"], {}) == [code]
    assert unnamed_classes([code, "dog"], {code: "Tabby cat"}) == []
    assert class_names([code, "dog"], {code: "Tabby cat"})[code] == "Tabby cat"


def test_two_classes_cannot_share_a_name():
    assert unnamed_classes(["0", "Dog", "cat"], {"0": "dog"}) == ["0", "Dog"]


@pytest.mark.parametrize("target", [*PACS, "web_images", "Photos"])
def test_stock_prompts_suit_every_target(target):
    prompts = [*Backbone(name="any").prompts, "a photo of a {}.", "a part of a {}"]
    assert check_prompts(prompts, set(PACS) - {target}, [target]) is None


@pytest.mark.parametrize(
    ("prompt", "target"),
    [
        ("Sketches of a {}", "sketch"),
        ("a sketch of a {}", "Sketches"),
        ("a painting of a {}.", "art_painting"),
        ("clip art of a {}", "clipart"),
        ("an infographic of a {}", "infographics"),
    ],
)
def test_a_prompt_may_name_a_source_and_no_target(prompt, target):
    check_prompts([prompt], [target], ["cartoon"])
    with pytest.raises(InputError, match=f"names the target '{target}'"):
        check_prompts(["{}", prompt], ["cartoon"], [target])


def test_a_word_that_every_domain_has_names_none():
    assert check_prompts(["a camera's view of a {}"], ["camera_1"], ["camera_2"]) is None


@pytest.mark.parametrize("prompts", [[], ["a dog"], "a {domain} of a {}", ["{0}"]])
def test_a_prompt_has_a_place_for_the_class_alone(prompts):
    with pytest.raises(ValidationError):
        Backbone(name="any", prompts=prompts)
