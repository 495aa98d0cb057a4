from batchsched.formats import Translator


def test_a_priority_class_that_comes_late_takes_its_warning_back():
    translator = Translator()
    for name in ("late", "never"):
        spec = {"priorityClassName": name}
        translator.translate({"kind": "PodGroup", "metadata": {"name": name}, "spec": spec})

    translator.translate({"kind": "PriorityClass", "metadata": {"name": "late"}, "value": 1})

    assert ["'never'" in warning for warning in translator.take_warnings()] == [True]
