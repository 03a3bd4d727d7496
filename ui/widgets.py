"""Small widgets that the dock and its dialogs share."""

from collections.abc import Callable
from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QFontDatabase, QKeyEvent
from qgis.PyQt.QtWidgets import (
    QBoxLayout,
    QGraphicsOpacityEffect,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPlainTextEdit,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

STRETCH = None


def label(text: str = "", faint: bool = False) -> QLabel:
    """Plain text, whatever it holds: Qt would otherwise take map text for HTML."""
    widget = QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    widget.setMinimumWidth(1)  # a long word must not widen the dock
    if faint:
        font = widget.font()
        font.setPointSizeF(font.pointSizeF() * 0.9)
        widget.setFont(font)
        widget.setGraphicsEffect(QGraphicsOpacityEffect(widget, opacity=0.7))  # right in any theme
    return widget


def tool_button(icon: str, title: str, action: Callable[..., Any], checkable: bool = False) -> QToolButton:
    button = QToolButton(
        icon=QgsApplication.getThemeIcon(icon), toolTip=title, accessibleName=title, autoRaise=True, checkable=checkable
    )
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    button.clicked.connect(action if checkable else lambda: action())
    return button


def code_view(text: str) -> QPlainTextEdit:
    view = QPlainTextEdit(text, readOnly=True, tabChangesFocus=True)
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSizeF(view.font().pointSizeF() * 0.9)
    view.setFont(font)
    return view


def row(*parts: QWidget | QLayout | None) -> QBoxLayout:
    return _filled(QHBoxLayout(), parts)


def column(*parts: QWidget | QLayout | None) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts)


def _filled(layout: QBoxLayout, parts: tuple[QWidget | QLayout | None, ...]) -> QBoxLayout:
    for part in parts:
        if part is STRETCH:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout


class QuestionEdit(QPlainTextEdit):
    """Enter sends; Shift+Enter starts a new line."""

    submitted = pyqtSignal()

    def __init__(self) -> None:
        super().__init__(tabChangesFocus=True)
        self.setFixedHeight(self.fontMetrics().lineSpacing() * 4)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (
            event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
            and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        ):
            self.submitted.emit()
        else:
            super().keyPressEvent(event)
