package cluster

import "github.com/braidlog/braid/internal/cluster/replica"

// Adjust lets a test change what a Config has no field for, such as how connections are made.
func Adjust(c *Config, adjust func(*replica.Config)) { c.adjust = adjust }
