"""What a trial would cost and what its sample can resolve, worked out without a call."""
