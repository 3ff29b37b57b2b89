from playwright.sync_api import expect

PASTED = """\
It's from the `0.3` days:

```python
>>> x = Variable(t, volatile=True)  # <b>
>>> best = model(x).max().data[0]
>>> print("a\u00a0b",\u3000best)
a b 3.0
```
"""


def open_box(lab):
    notebook = lab.new("from course import lesson05\nlesson05.paste_box()")
    notebook.run_all()
    notebook.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    return notebook


def migrate(notebook, text):
    notebook.find("textarea").fill(text)
    notebook.find("button:has-text('Migrate')").click()
    return notebook.find(".av-view")


def clipboard(notebook):
    return notebook.page.evaluate("navigator.clipboard.readText()")


def test_the_new_script_is_copied_exactly(lab):
    notebook = open_box(lab)
    view = migrate(notebook, PASTED)
    expect(view).to_contain_text("2 - best = model(x).max().data[0]")
    script = view.locator(".course-script pre")
    text = script.text_content()
    compile(text, "<the new script>", "exec")
    assert ".max().item()\n" in text and "# <b>\n" in text and '"a\u00a0b", best' in text
    view.locator("button:has-text('Copy')").click()
    expect(view.locator("button")).to_have_text("Copied")
    assert clipboard(notebook) == text

    migrate(notebook, "\tfor x in y:\r\n\t    z = Variable(x)\r\n")
    expect(script).to_contain_text("z = x.detach()")
    script.click()
    notebook.page.keyboard.press("ControlOrMeta+c")
    assert clipboard(notebook).rstrip() == "for x in y:\n    z = x.detach()"

    migrate(notebook, "for x in y:\n    a\n  b")
    expect(view).to_contain_text("Line 3: The indentation does not show")
    expect(script).to_have_count(0)
    assert notebook.errors() == []
