kernel() = lane_id() + 1
kernel()
