"""What an active agent can command. Each control runs from −1 to 1, and 0 is the passive env."""

CONTROLS = ("speed", "angle", "distance", "answer")
SPEED, ANGLE, DISTANCE, ANSWER = range(4)

SPEED_GAIN = 4.0  # it moves 1 + 4c steps: −0.25 stops it, and less reverses it
ANGLE_GAIN = 1 / 6  # the sensor tilts c/6 of a turn, forward for positive c
DISTANCE_GAIN = 0.8  # it reads from (1 + 0.8c) × the path's distance, or from where it touches
ANSWER_ABOVE = 0.5  # ends the episode
