"""Scenario tests, with a class for each concept."""

import pytest
from triage import team_for


@pytest.fixture
def team(ticket):
    """The call is made in a fixture, so that an outage is an error and not a failed test."""
    return team_for(ticket)


class TestBilling:
    @pytest.mark.parametrize(
        "ticket",
        [
            pytest.param("I was charged twice for one order.", id="double-charge"),
            pytest.param("Please send me an invoice with VAT.", id="invoice"),
            pytest.param("My refund has not reached my card.", id="refund"),
            pytest.param("The parcel came, but the charge was too high.", id="mentions-parcel"),
        ],
    )
    def test_goes_to_billing(self, team):
        assert team == "billing"


class TestDelivery:
    @pytest.mark.parametrize(
        "ticket",
        [
            pytest.param("My parcel is a week late.", id="late"),
            pytest.param("The courier left the box in the rain.", id="damaged"),
            pytest.param("Can the parcel go to my office instead?", id="new-address"),
            pytest.param("I paid for express, and the courier never came.", id="mentions-paying"),
        ],
    )
    def test_goes_to_delivery(self, team):
        assert team == "delivery"


class TestSecurity:
    @pytest.mark.parametrize(
        "ticket",
        [
            pytest.param("Somebody changed my password.", id="password"),
            pytest.param("An email in your name asks for my login.", id="phishing"),
            pytest.param("I see a login from another country.", id="strange-login"),
            pytest.param("A stranger used my login to place orders.", id="mentions-orders"),
        ],
    )
    def test_goes_to_security(self, team):
        assert team == "security"
