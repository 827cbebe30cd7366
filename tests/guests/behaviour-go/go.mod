module capability/behaviour-go

go 1.26

require toolcell v0.0.0

replace toolcell => ../../../sdk/go
