"""The common mistakes in a module get one sentence from the compiler, and not pages about templates."""

import re
import subprocess

from conftest import ROOT

MISTAKES = {
    "struct A : nn::Cloneable<A> { nn::Child<nn::Linear> fc; }; A a;": "this Child needs an initialiser",
    "struct B : nn::Cloneable<B> { std::unique_ptr<nn::Linear> fc; }; B b;": "not in a unique_ptr",
    "struct C : nn::Cloneable<C> { std::map<std::string, nn::Child<nn::Linear>> m; "
    'void fields(nn::Visitor& v) override { v("m", m); } }; C c;': "fields takes no map",
    "struct D : nn::Cloneable<D> { std::shared_ptr<nn::Linear> fc; "
    'void fields(nn::Visitor& v) override { v("fc", fc); } }; D d;': "no unique_ptr or shared_ptr",
    "nn::Sequential e(nn::Linear(2, 2), 0.5);": "a Sequential takes modules",
    "nn::Sequential f([](const Tensor& x, int) { return x; });": "a Sequential takes modules",
    "nn::ModuleList<nn::Linear> g(nn::Sequential{});": "takes modules of class T",
}


def test_each_mistake_gets_one_sentence(tmp_path):
    (tmp_path / "ramet").symlink_to(ROOT)
    head = ["#include <ramet/nn/containers.h>", "#include <ramet/nn/linear.h>", "#include <map>"]
    (tmp_path / "user.cpp").write_text("\n".join([*head, "using namespace ramet;", *MISTAKES, ""]))
    command = ["g++", "-std=c++20", "-fsyntax-only", "-fno-diagnostics-show-caret", "-I.", "user.cpp"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stderr

    errors = re.findall(r"error: (.*)", output)
    assert len(errors) == len(MISTAKES), output
    for sentence in MISTAKES.values():
        errors.remove(next(error for error in errors if sentence in error))
    assert "user.cpp:9:" in output  # The line of the first Sequential.
    assert len(output.splitlines()) <= 6 * len(MISTAKES), output
