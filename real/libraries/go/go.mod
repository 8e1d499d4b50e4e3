module tailtwin

go 1.21
