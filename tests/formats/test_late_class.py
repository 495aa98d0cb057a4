from batchsched import Cluster
from batchsched.formats import Translator


def test_a_priority_class_that_comes_late_takes_its_warning_back():
    translator = Translator(Cluster())
    for name in ("late", "never"):
        spec = {"priorityClassName": name}
        translator.apply({"kind": "PodGroup", "metadata": {"name": name}, "spec": spec})

    translator.apply({"kind": "PriorityClass", "metadata": {"name": "late"}, "value": 1})

    assert ["'never'" in warning for warning in translator.take_warnings()] == [True]
