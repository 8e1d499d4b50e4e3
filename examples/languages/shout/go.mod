module shout

go 1.21

require tailtwin v0.0.0

replace tailtwin => ../../../real/libraries/go
